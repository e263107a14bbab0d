import fc from "fast-check";
import { expect, test } from "vitest";
import { heat } from "./heat";

test("new and doubled scopes are hottest, and slight changes have no colour", () => {
  expect(heat({ base_ps: 0, new_ps: 7 })).toBe(1);
  expect(heat({ base_ps: 100, new_ps: 50 })).toBe(-1);
  expect(heat({ base_ps: 1000, new_ps: 1005 })).toBe(0);
  expect(heat({ base_ps: 0, new_ps: 0 })).toBe(0);
});

test("swapping the runs swaps the colour", () => {
  const opposite = fc.property(fc.nat(), fc.nat(), (a, b) => {
    expect(heat({ base_ps: a, new_ps: b }) + heat({ base_ps: b, new_ps: a })).toBe(0);
  });
  fc.assert(opposite, { seed: 1 });
});
