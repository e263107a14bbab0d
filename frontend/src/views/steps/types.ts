import type { STEP_PARTS } from "../../widgets";

export type Part = (typeof STEP_PARTS)[number]["key"];
export type PartTimes = Record<`${Part}_ps`, number | null>;

export interface StepPlace {
  step: number | null;
  label: string | null;
  start_ps: number | null;
  end_ps: number | null;
  time_ps: number;
  excluded: string | null;
}

export interface Step extends StepPlace, PartTimes {
  duration_ps: number | null;
}

/** The mean parts of steps `first` to `last`, and the place of the slowest of them. */
export interface Bar extends StepPlace, PartTimes {
  first: number;
  last: number;
  first_label: string | null;
  last_label: string | null;
}

export interface Graph {
  steps_per_bar: number;
  bars: Bar[];
}

export interface StepTime {
  count: number;
  median_ps: number;
  mean_ps: number;
  deviation_ps: number | null;
  minimum_ps: number;
  p10_ps: number;
  p90_ps: number;
  maximum_ps: number;
  parts_ps: Record<Part, number | null>;
}

export interface StepSummary {
  count: number;
  inferred: boolean;
  origin: string | null;
  excluded: { reason: string; count: number }[];
  time: StepTime | null;
  advice: string | null;
}
