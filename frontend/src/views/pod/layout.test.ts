import fc from "fast-check";
import { expect, test } from "vitest";
import { Layout, rangeOf, shade } from "./layout";

test("the middle of every cell finds that cell", () => {
  const sizes = [fc.integer({ min: 1, max: 5000 }), fc.integer({ min: 1, max: 400 })] as const;
  fc.assert(
    fc.property(...sizes, fc.nat(), fc.nat(), (rows, columns, anyRow, anyColumn) => {
      const layout = new Layout(rows, columns, 1000, 90);
      const [row, column] = [anyRow % rows, anyColumn % columns];
      const x = layout.x(row, column) + layout.cellWidth / 2;
      expect(layout.cellAt(x, layout.y(row) + layout.rowHeight / 2)).toEqual({ row, column });
      expect(x).toBeLessThan(1000);
    }),
    { seed: 1 },
  );
});

test("1,024 hosts fit on a screen with four pixels each", () => {
  const layout = new Layout(1024, 20, 1000, 90);
  expect(layout.rowHeight).toBeGreaterThanOrEqual(4);
  expect(layout.height).toBeLessThan(480);
});

test("noise is not stretched over the whole scale", () => {
  const range = rangeOf([[1000, 1001, null]], 2000);
  expect(shade(1001, range)).toBeCloseTo(0.01);
});
