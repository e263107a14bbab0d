export type ChildrenOf<Node> = (node: Node) => readonly Node[] | null | undefined;

/** The nodes from a root down to the first one that passes `test`; empty if none does. */
export function pathTo<Node>(
  roots: readonly Node[],
  childrenOf: ChildrenOf<Node>,
  test: (node: Node) => boolean,
): Node[] {
  for (const node of roots) {
    if (test(node)) return [node];
    const below = pathTo(childrenOf(node) ?? [], childrenOf, test);
    if (below.length) return [node, ...below];
  }
  return [];
}

/** The nodes that have a node below them that passes `test`. */
export function ancestorsOfMatches<Node>(
  roots: readonly Node[],
  childrenOf: ChildrenOf<Node>,
  test: (node: Node) => boolean,
): Set<Node> {
  const found = new Set<Node>();
  const visit = (node: Node): boolean => {
    for (const child of childrenOf(node) ?? []) if (visit(child)) found.add(node);
    return found.has(node) || test(node);
  };
  roots.forEach(visit);
  return found;
}
