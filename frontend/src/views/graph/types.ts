export interface Op {
  name: string;
  opcode: string;
  category: string;
  shape: string;
  self_ps: number | null;
}

export interface DrawnOp extends Op {
  id: string;
  /** The id of the expanded fusion around it. */
  inside: string | null;
  fused_count: number;
}

export interface Neighbourhood {
  module: string;
  op: string;
  unknown_op: string | null;
  within: { op: string; opcode: string }[];
  instruction_count: number;
  time_ps: number | null;
  nodes: DrawnOp[];
  expanded: DrawnOp[];
  edges: { source: string; target: string }[];
  left_out: number;
}
