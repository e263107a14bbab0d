import type { Link } from "../../app/state";

export type Time = number | null;
export const PARTS = ["compute", "transfer", "waiting", "input", "idle"] as const;
export type Part = (typeof PARTS)[number];
export type ByPart<T> = Record<`${Part}_ps`, T>;

export interface Heat extends ByPart<Time[][]> {
  by: "host" | "core";
  step_count: number;
  rows: { host: string; core: string | null }[];
  columns: { first: number; last: number; step: number; label: string }[];
}

export interface HostRow extends ByPart<Time> {
  host: string;
  late_ps: Time;
  time_ps: Time;
  cores: number;
  steps: number;
  clock_error_ps: Time;
}

export interface Collective {
  module: string | null;
  name: string;
  kind: string | null;
  group_count: number | null;
  group_size: number | null;
  groups: string | null;
}

export interface Channel {
  channel: number;
  source_cores: number[] | null;
  target_cores: number[] | null;
  ops: string[] | null;
}

export interface PlacedCore extends ByPart<Time> {
  core: number;
  chip: number;
  node: number | null;
  replica: number | null;
  host: string | null;
  x: number;
  y: number;
  z: number;
}

export interface Summary {
  verdict: string;
  host_count: number;
  core_count: number | null;
  step_ps: Time;
  steps_compared: number;
  matched_by: string[];
  typical_host: string | null;
  stragglers: { host: string; pattern: string; late_ps: Time; link: Link | null }[];
  absent_hosts: { host: string; state: string; reason: string }[];
  hosts: HostRow[];
  collectives: Collective[];
  channels: Channel[];
  slices: { rendezvous: string }[];
  topology: { size: number[]; cores: PlacedCore[] } | null;
}
