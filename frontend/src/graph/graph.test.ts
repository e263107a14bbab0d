import fc from "fast-check";
import { expect, test } from "vitest";
import { fit, isOnScreen, opening, zoomAt } from "./camera";
import { type Box, layOut, shorten } from "./layout";

const SEEDED = { seed: 1, numRuns: 40 };
const screen = { width: 800, height: 600 };

function overlap(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

test("nodes never overlap, and edges of an acyclic graph run downwards", () => {
  const nodes = ["constructor", "__proto__", "a", "b", "c", "d"].map((id, i) => ({
    id,
    title: id,
    cluster: i < 2 ? "box" : null,
  }));
  const pair = fc.shuffledSubarray([0, 1, 2, 3, 4, 5], { minLength: 2, maxLength: 2 });
  fc.assert(
    fc.property(fc.array(pair, { maxLength: 10 }), (pairs) => {
      const id = (i: number) => nodes[i]?.id ?? "";
      const edges = pairs.map((p) => ({ source: id(Math.min(...p)), target: id(Math.max(...p)) }));
      const { boxes } = layOut(nodes, edges, [{ id: "box", title: "box" }]);
      const box = (key: string) => boxes.get(key) as Box;
      for (const a of nodes) {
        expect(nodes.filter((b) => overlap(box(a.id), box(b.id)))).toEqual([a]);
        if (a.cluster) expect(overlap(box(a.id), box("box"))).toBe(true);
      }
      for (const { source, target } of edges) expect(box(source).y).toBeLessThan(box(target).y);
    }),
    SEEDED,
  );
});

test("an edge to an unknown node is not drawn", () => {
  expect(layOut([{ id: "a", title: "a" }], [{ source: "a", target: "b" }]).edges).toEqual([]);
});

test("zooming keeps the point under the pointer", () => {
  const after = zoomAt({ x: 10, y: 20, scale: 1 }, { x: 110, y: 220 }, 2);
  expect([100 * after.scale + after.x, 200 * after.scale + after.y]).toEqual([110, 220]);
});

test("a large graph opens on its focus, at a size that can be read", () => {
  const bounds = { x: 0, y: 0, width: 9000, height: 5000 };
  fc.assert(
    fc.property(fc.nat(8900), fc.nat(4950), (x, y) => {
      const focus = { x, y, width: 100, height: 50 };
      const camera = opening(bounds, focus, screen);
      expect(camera.scale).toBeGreaterThan(5 * fit(bounds, screen).scale);
      expect(isOnScreen(focus, camera, screen)).toBe(true);
    }),
    SEEDED,
  );
});

test("long names keep both ends", () => {
  expect(shorten("convolution_fusion.123", 9)).toBe("conv….123");
});
