import fc from "fast-check";
import { expect, test } from "vitest";
import { layOutFlames } from "./flameLayout";
import { pathTo } from "./tree";

interface Node {
  size: number;
  children: Node[];
}

const childrenOf = (node: Node) => node.children;
const layOut = (...path: Node[]) => layOutFlames(path, childrenOf, (node) => node.size, 100);

test("widths follow sizes, and zooming gives a node the full width", () => {
  const inner = { size: 4, children: [{ size: 1, children: [] }] };
  const root = { size: 10, children: [{ size: 5, children: [] }, inner] };
  const places = (...path: Node[]) => layOut(...path).map((b) => `${b.depth}: ${b.x}+${b.width}`);
  expect(places(root)).toEqual(["0: 0+100", "1: 0+50", "1: 50+40", "2: 50+10"]);
  expect(places(root, inner)).toEqual(["0: 0+100", "1: 0+100", "2: 0+25"]);
});

test("a box lies within its parent, even where children add up to more", () => {
  const { node } = fc.letrec<{ node: Node }>((tie) => ({
    node: fc.record({
      size: fc.integer({ min: -1, max: 50 }),
      children: fc.oneof(
        { maxDepth: 3 },
        fc.constant(0).map((): Node[] => []),
        fc.array(tie("node"), { maxLength: 4 }),
      ),
    }),
  }));
  const nested = (root: Node) => {
    const boxes = layOut(root);
    for (const box of boxes.slice(1)) {
      const above = pathTo([root], childrenOf, (one) => one === box.node).at(-2);
      const parent = boxes.find((one) => one.node === above) ?? expect.unreachable();
      expect(box.x).toBeGreaterThanOrEqual(parent.x);
      expect(box.x + box.width).toBeLessThanOrEqual(parent.x + parent.width + 1e-9);
    }
  };
  fc.assert(fc.property(node, nested), { seed: 1 });
});
