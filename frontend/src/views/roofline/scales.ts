export type Range = [low: number, high: number];

/** Whole decades that hold every positive value, with some room at both ends. */
export function decades(values: readonly (number | null | undefined)[]): Range {
  const logs = values.flatMap((value) => (value && value > 0 ? [Math.log10(value)] : []));
  if (!logs.length) return [1, 10];
  const [low, high] = [
    logs.reduce((a, b) => Math.min(a, b)),
    logs.reduce((a, b) => Math.max(a, b)),
  ];
  return [10 ** Math.floor(low - 0.02), 10 ** Math.ceil(high + 0.02)];
}

/** The corners of the roof, from where it enters the plot to its right edge. */
export function roof(flops: number, bytes: number, x: Range, y: Range): [number, number][] {
  const left = Math.max(x[0], y[0] / bytes);
  return [
    [left, left * bytes],
    [flops / bytes, flops],
    [x[1], flops],
  ];
}

/** The points less slow ones that took next to no time, which would flatten the plot. */
export function withoutStragglers<T extends { share: number }>(
  points: readonly T[],
  rateOf: (point: T) => number,
): T[] {
  let allowance = 0.03 * points.reduce((sum, point) => sum + point.share, 0);
  const slowest = points
    .toSorted((a, b) => rateOf(a) - rateOf(b))
    .find((point) => {
      allowance -= point.share;
      return allowance < 0;
    });
  const [floor] = decades([slowest && rateOf(slowest)]);
  return points.filter((point) => rateOf(point) >= floor);
}
