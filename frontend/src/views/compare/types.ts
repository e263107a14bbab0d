export interface Change {
  name: string;
  base_ps: number | null;
  new_ps: number | null;
  change_ps: number | null;
}

export interface Row extends Change {
  change: number | null;
  status: "added" | "removed" | null;
  base_ops: number;
  new_ops: number;
  handed_off_change_ps: number | null;
  /** The rest are only in `ops`. */
  module?: string | null;
  scope?: string | null;
  source?: string | null;
  shape?: string | null;
  category?: string | null;
  base_name?: string | null;
  base_module?: string | null;
  base_shape?: string | null;
}

export interface Steps {
  count: number;
  median_ps: number;
  p10_ps: number;
  p90_ps: number;
  sorted_ps: number[];
}

export interface StepChange {
  change_ps: number | null;
  change: number | null;
  noise_ps: number | null;
  beyond_noise: boolean | null;
  base: Steps | null;
  new: Steps | null;
}

export interface Peak {
  name: string;
  kind: "allocator" | "program";
  base_bytes: number | null;
  new_bytes: number | null;
  change_bytes: number | null;
}

export interface TreeNode {
  name: string;
  base_ps: number;
  new_ps: number;
  children: TreeNode[];
}

export type List = "scopes" | "ops" | "categories";

export interface Comparison extends Record<List, Row[]> {
  base: string;
  new: string;
  summary: string;
  step_time: StepChange;
  parts: Change[];
  compared: string | null;
  per_step: boolean;
  estimated: boolean;
  basis: { base: string; new: string } | null;
  row_counts: Record<List, number>;
  memory: Peak[];
  tree: TreeNode | null;
  notes: string[];
}
