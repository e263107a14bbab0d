import fc from "fast-check";
import { expect, test } from "vitest";
import { confined, covers, lengthOf, moved, serves, windowFor, zoomed } from "./span";
import { axisOf, formatInstant } from "./ticks";

const bounds = { start: -4e9, end: 1e14 };
const seeded = { seed: 1 };
const views = fc
  .tuple(fc.double({ min: 0, max: 1e14, noNaN: true }), fc.integer({ min: 0, max: 150 }))
  .map(([start, scale]) => confined({ start, end: start + 10 ** (scale / 10) }, bounds));
const widths = fc.integer({ min: 200, max: 4000 });

test("zooming keeps the time under the pointer in place", () => {
  expect(zoomed({ start: 0, end: 8e6 }, 0.5, 0.25, bounds)).toEqual({ start: 1e6, end: 5e6 });
});

test("zooming in at the limit does not drift", () => {
  const closest = zoomed({ start: 0, end: 8e6 }, 1e-9, 0.25, bounds);
  expect(lengthOf(closest)).toBe(1000);
  expect(zoomed(closest, 0.5, 0.9, bounds)).toEqual(closest);
});

test("the view never leaves its bounds", () => {
  const moves = fc.double({ min: -1e15, max: 1e15, noNaN: true });
  fc.assert(
    fc.property(views, moves, (view, by) => covers(bounds, confined(moved(view, by), bounds))),
    seeded,
  );
});

test("a window serves the view that it was made for, and a small pan of it", () => {
  fc.assert(
    fc.property(views, widths, (view, width) => {
      const window = windowFor(view, width, bounds);
      expect(Number.isInteger(Math.log2(window.bucket))).toBe(true);
      expect(Math.abs(window.start % window.bucket)).toBe(0);
      expect(lengthOf(window) / window.bucket).toBeLessThan(3 * width + 513);
      const panned = confined(moved(view, lengthOf(view) / 2), bounds);
      return serves(window, view, width, bounds) && covers(window, panned);
    }),
    seeded,
  );
});

test("a window does not serve a closer or a distant view", () => {
  const view = { start: 1e9, end: 2e9 };
  const window = windowFor(view, 1000, bounds);
  expect(serves(window, { start: 1e9, end: 1.4e9 }, 1000, bounds)).toBe(false);
  expect(serves(window, moved(view, 2e9), 1000, bounds)).toBe(false);
});

test("an instant keeps the digits that matter", () => {
  expect(formatInstant(87_480_994_054)).toBe("87.480\u202f994\u202f054 ms");
  expect(formatInstant(87_480_994_054, 1e7)).toBe("87.48 ms");
  expect(formatInstant(-1500, 100)).toBe("-1.5 ns");
  expect(formatInstant(3, 100)).toBe("0 s");
});

test("the axis has room for its labels, and no two are alike", () => {
  fc.assert(
    fc.property(views, widths, (view, width) => {
      const labels = axisOf(view, width).ticks.map((tick) => tick.label);
      expect(labels.length).toBeLessThanOrEqual(width / 110 + 2);
      expect(new Set(labels).size).toBe(labels.length);
      expect(Math.max(...labels.map((label) => label.length))).toBeLessThan(15);
    }),
    seeded,
  );
});
