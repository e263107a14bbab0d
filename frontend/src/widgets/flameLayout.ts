import type { ChildrenOf } from "./tree";

export interface Box<Node> {
  node: Node;
  depth: number;
  x: number;
  width: number;
}

const NARROWEST_PX = 0.4;

/** Boxes for `path` (root first) at full width, and for everything below its last node. */
export function layOutFlames<Node>(
  path: readonly Node[],
  childrenOf: ChildrenOf<Node>,
  sizeOf: (node: Node) => number,
  fullWidth: number,
): Box<Node>[] {
  const boxes = path.map((node, depth) => ({ node, depth, x: 0, width: fullWidth }));
  const placeChildren = (parent: Box<Node>) => {
    const children = childrenOf(parent.node) ?? [];
    const sizes = children.map((child) => Math.max(0, sizeOf(child) || 0));
    // Children that overlap in time can add up to more than their parent.
    const whole = Math.max(
      sizeOf(parent.node) || 0,
      sizes.reduce((a, b) => a + b, 0),
    );
    let x = parent.x;
    children.forEach((node, i) => {
      const width = whole ? (parent.width * (sizes[i] ?? 0)) / whole : 0;
      if (width >= NARROWEST_PX) {
        const box = { node, depth: parent.depth + 1, x, width };
        boxes.push(box);
        placeChildren(box);
      }
      x += width;
    });
  };
  const focus = boxes.at(-1);
  if (focus) placeChildren(focus);
  return boxes;
}
