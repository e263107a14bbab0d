import { formatBytes } from "../../widgets";

/** A value axis whose ticks are round in KiB, MiB or GiB, with room above `largest`. */
export function bytesAxis(largest: number) {
  const interval = 2 ** Math.max(0, Math.ceil(Math.log2(Math.max(largest, 1) / 5)));
  return {
    type: "value",
    min: 0,
    max: (Math.floor(largest / interval) + 1) * interval,
    interval,
    axisLabel: { formatter: (value: number) => formatBytes(value) },
  } as const;
}
