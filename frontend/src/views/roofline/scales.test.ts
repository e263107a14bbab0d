import fc from "fast-check";
import { expect, test } from "vitest";
import { decades, roof, withoutStragglers } from "./scales";

test("the range holds every positive value and ignores the rest", () => {
  const positive = fc.double({ min: 1e-9, max: 1e18, noNaN: true });
  const holds = fc.property(fc.array(positive, { minLength: 1 }), (values) => {
    const [low, high] = decades([...values, 0, null]);
    return low > 0 && values.every((value) => low < value && value < high);
  });
  fc.assert(holds, { seed: 1 });
  expect(decades([])).toEqual([1, 10]);
});

test("the roof rises with bandwidth to the ridge, and starts inside the plot", () => {
  expect(roof(1000, 10, [0.1, 1e4], [100, 1e4])).toEqual([
    [10, 100],
    [100, 1000],
    [1e4, 1000],
  ]);
});

test("a slow point is left out only if it took next to no time", () => {
  const kept = (share: number) => {
    const points = [
      { share: 1, rate: 5e12 },
      { share: 0, rate: 2e12 },
      { share, rate: 1e6 },
    ];
    return withoutStragglers(points, (point) => point.rate).length;
  };
  expect([kept(0.001), kept(0.1)]).toEqual([2, 3]);
});
