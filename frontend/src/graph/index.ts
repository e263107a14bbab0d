export * from "./Graph";
export type { GraphCluster, GraphEdge, GraphNode } from "./layout";
