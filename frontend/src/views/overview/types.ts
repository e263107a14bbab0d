import type { Link } from "../../app/state";
import type { Graph, Part, StepSummary } from "../steps/types";
import type { Review } from "./Findings";

export interface DeviceTime {
  hardware: string;
  devices: number;
  window_ps: number;
  busy_ps: number;
  duty_ps: number;
  duty_cycle: number;
  parts_ps: Partial<Record<Part, number>>;
}

export interface Utilization {
  flops: number | null;
  hbm_bytes: number | null;
  busy_ps: number | null;
  total_ps: number | null;
  flops_per_second: number | null;
  bytes_per_second: number | null;
  flop_utilization: number | null;
  flop_utilization_with_idle: number | null;
  bandwidth_utilization: number | null;
  bandwidth_utilization_with_idle: number | null;
  unknown_flops_ps: number;
  estimated: boolean;
  peaks: {
    flops_per_second: number | null;
    flops_source: string | null;
    hbm_bytes_per_second: number | null;
    hbm_source: string | null;
  };
}

export interface TopRow {
  name: string;
  category: string | null;
  scope: string | null;
  occurrences: number | null;
  self_ps: number | null;
  share: number | null;
  link: Link | null;
  ops?: number;
}

export interface Environment {
  hardware: string | null;
  device_type: string | null;
  device_count: number | null;
  sparse_core_count: number | null;
  host_count: number;
  event_count: number;
  captured_at_ms: number | null;
  trace_ps: number | null;
  framework: string | null;
  module_count: number;
  batch_size: number | null;
  replica_count: number | null;
  topology: number[] | null;
}

export interface DeviceRow {
  host: string;
  device: string;
  window_ps: number | null;
  busy_ps: number | null;
  duty_cycle: number | null;
}

export interface Check {
  code: string;
  status: "good" | "info" | "warning";
  summary: string;
  detail: string | null;
}

export interface Notice {
  code: string;
  message: string;
  count: number;
  file: string;
}

export interface Overview extends Review {
  step_count: number;
  steps: StepSummary;
  step_graph: Graph;
  device_time: DeviceTime | null;
  utilization: Utilization | null;
  top_ops: TopRow[];
  top_groups: TopRow[];
  top_ops_are: string | null;
  top_ops_share_of: string | null;
  environment: Environment;
  hosts: { name: string }[];
  devices: DeviceRow[];
  health: Check[];
  notices: Notice[];
  notice_count: number;
  reported: {
    shares: { key: string; title: string; share: number }[];
    statements: string[];
  } | null;
}
