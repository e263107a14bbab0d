/** Places the nodes of a directed graph, top to bottom. */
import dagre from "@dagrejs/dagre";

export interface GraphNode {
  id: string;
  title: string;
  /** Smaller text under the title. */
  lines?: readonly string[];
  /** The fill, as hex. */
  color?: string;
  /** A stripe down the side, as hex. */
  stripe?: string;
  /** The text of a button in the corner, which calls `onToggle`. */
  toggle?: string;
  cluster?: string | null;
}

export interface GraphEdge {
  source: string;
  target: string;
}

/** A box around the nodes and clusters that name it. Edges join nodes only. */
export type GraphCluster = Omit<GraphNode, "stripe">;

export interface Point {
  x: number;
  y: number;
}

/** `x` and `y` are its top left corner. */
export interface Box extends Point {
  width: number;
  height: number;
}

export interface Layout {
  bounds: Box;
  boxes: Map<string, Box>;
  edges: (GraphEdge & { path: string })[];
}

export const LINE_PX = 15;
const TITLE_CHARACTER_PX = 7.3;
const LINE_CHARACTER_PX = 6.65;
const LONGEST_TEXT = 40;
const CLUSTER_HEAD_PX = 12;

/** The middle goes, because names differ at their ends. */
export function shorten(text: string, length = LONGEST_TEXT): string {
  if (text.length <= length) return text;
  const tail = Math.floor((length - 1) / 2);
  return `${text.slice(0, Math.max(length - 1 - tail, 0))}…${text.slice(text.length - tail)}`;
}

export function toggleWidth(node: GraphNode): number {
  return node.toggle ? node.toggle.length * LINE_CHARACTER_PX + 12 : 0;
}

export function charactersIn(width: number): number {
  return Math.max(1, Math.floor(width / TITLE_CHARACTER_PX));
}

function sizeOf(node: GraphNode) {
  const lines = node.lines ?? [];
  const width = Math.max(
    shorten(node.title).length * TITLE_CHARACTER_PX + toggleWidth(node),
    ...lines.map((line) => shorten(line).length * LINE_CHARACTER_PX),
  );
  return { width: width + 26, height: 28 + lines.length * LINE_PX };
}

/** A smooth curve from the first point to the last, drawn towards those between. */
function curveThrough(points: readonly Point[]): string {
  return points
    .map(({ x, y }, i) => {
      const next = points[i + 1];
      if (i === 0 || !next) return `${i ? "L" : "M"}${x},${y}`;
      return `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
    })
    .join("");
}

export function layOut(
  nodes: readonly GraphNode[],
  edges: readonly GraphEdge[],
  clusters: readonly GraphCluster[] = [],
): Layout {
  // Dagre keeps nodes in plain objects, where an id such as "constructor" would collide.
  const all = [...clusters, ...nodes];
  const keys = new Map(all.map(({ id }, i) => [id, `n${i}`]));
  const key = (id: string) => keys.get(id) ?? "";
  const graph = new dagre.graphlib.Graph({ compound: true });
  graph.setGraph({ nodesep: 18, edgesep: 10, ranksep: clusters.length ? 26 : 40 });
  for (const { id } of clusters) graph.setNode(key(id), { width: 0, height: 0 });
  for (const node of nodes) graph.setNode(key(node.id), sizeOf(node));
  for (const { id, cluster } of all) {
    if (cluster != null && keys.has(cluster)) graph.setParent(key(id), key(cluster));
  }
  const ends = new Set(nodes.map(({ id }) => id));
  const drawn = edges.filter(({ source, target }) => ends.has(source) && ends.has(target));
  for (const { source, target } of drawn) graph.setEdge(key(source), key(target), {});
  if (nodes.length) dagre.layout(graph);

  const boxes = new Map<string, Box>();
  for (const { id } of all) {
    const { x = 0, y = 0, width, height } = graph.node(key(id));
    const head = ends.has(id) ? 0 : CLUSTER_HEAD_PX;
    boxes.set(id, { x: x - width / 2, y: y - height / 2 - head, width, height: height + head });
  }
  const { width = 0, height = 0 } = graph.graph();
  return {
    bounds: { x: 0, y: -CLUSTER_HEAD_PX, width, height: height + CLUSTER_HEAD_PX },
    boxes,
    edges: drawn.map((edge) => ({
      ...edge,
      path: curveThrough(graph.edge(key(edge.source), key(edge.target)).points ?? []),
    })),
  };
}
