import type { Link } from "../../app/state";

export interface ResultColumn {
  name: string;
  numeric: boolean;
  values: unknown[];
}

export interface Result {
  row_count: number;
  columns: ResultColumn[];
}

/** Where a row leads, judged by its columns' names: to a time, an event or an op. */
export function linkOf(columns: readonly ResultColumn[], row: number): Link | undefined {
  const cell = (name: string) => columns.find((column) => column.name === name)?.values[row];
  const number = (name: string) => {
    const value = cell(name);
    return typeof value === "number" ? value : undefined;
  };
  const start = number("start_ps");
  const event = number("event_id") ?? (start === undefined ? undefined : number("id"));
  if (start !== undefined) {
    const length = number("duration_ps") ?? (number("end_ps") ?? start) - start;
    const margin = Math.ceil(length / 10) || 1_000_000; // a microsecond around an instant
    return { view: "timeline", start_ps: start - margin, end_ps: start + length + margin, event };
  }
  if (event !== undefined) return { view: "timeline", event };
  const [module, op] = [cell("module"), cell("op") ?? cell("name")];
  if (typeof module === "string" && typeof op === "string") return { view: "ops", module, op };
  return undefined;
}
