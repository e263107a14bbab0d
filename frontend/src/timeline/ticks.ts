/** The labels of the time axis. Unlike durations, instants keep every digit that matters. */
import { lengthOf, type Span } from "./span";

const UNITS = ["ps", "ns", "µs", "ms", "s"];
const TICK_PIXELS = 110;

/** For example "12.345 678 s", with digits down to `resolution` picoseconds. */
export function formatInstant(ps: number, resolution = 1): string {
  if (Math.abs(ps) < resolution / 2) return "0 s";
  const power = Math.min(Math.max(Math.floor(Math.log10(Math.abs(ps)) / 3), 0), UNITS.length - 1);
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(resolution, 1))));
  const [whole, fraction = ""] = (ps / 1000 ** power).toFixed(decimals).split(".");
  const digits = fraction.replace(/0+$/, "").replace(/\d{3}(?=\d)/g, "$&\u202f");
  return `${whole}${digits && "."}${digits} ${UNITS[power]}`;
}

export interface Axis {
  /** Labels count from here, once absolute ones would grow too long. */
  base: number;
  ticks: { time: number; label: string }[];
}

export function axisOf(view: Span, width: number): Axis {
  const least = Math.max((lengthOf(view) * TICK_PIXELS) / Math.max(width, 1), 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((times) => decade * times >= least) ?? 10);
  const round = 1000 ** Math.ceil(Math.log10(step * 20) / 3);
  const base = Math.abs(view.start) > step * 5000 ? Math.floor(view.start / round) * round : 0;
  const first = Math.floor(view.start / step);
  const ticks = Array.from({ length: Math.floor(view.end / step) - first + 1 }, (_, i) => {
    const time = (first + i) * step;
    return { time, label: (base ? "+" : "") + formatInstant(time - base, decade) };
  });
  return { base, ticks };
}
