import { useMemo, useState } from "preact/hooks";
import { messageOf, request, selection, urlOf } from "../../api";
import {
  Callout,
  type Column,
  formatCount,
  type Maybe,
  saveFile,
  Table,
  Toggle,
  UNKNOWN,
  ViewLink,
} from "../../widgets";
import { linkOf, type Result, type ResultColumn } from "./result";

const exact = (value: Maybe) => String(value ?? UNKNOWN);

function formatOf({ name, numeric }: ResultColumn, units: boolean): Column<number>["format"] {
  if (!numeric) return name === "category" ? "category" : undefined;
  if (units && /_ps\)?$/.test(name)) return "time";
  return units && /bytes\)?$/.test(name) ? "bytes" : exact;
}

function widthOf({ name, values }: ResultColumn, format: Column<number>["format"]): number {
  const lengths = values.slice(0, 200).map((value) => String(value ?? "").length);
  const longest = format === "time" || format === "bytes" ? 8 : Math.max(...lengths);
  return Math.max(longest, name.length + 2) * 7.5 + 30;
}

/** Its rows are the result's row numbers. */
export function ResultTable({ result, query }: { result: Result; query: string }) {
  const [units, setUnits] = useState(true);
  const [failure, setFailure] = useState<string>();
  const rows = useMemo(() => [...(result.columns[0]?.values.keys() ?? [])], [result]);
  const columns = useMemo(() => {
    const made = result.columns.map((column, at): Column<number> => {
      const format = formatOf(column, units);
      const width = widthOf(column, format);
      return {
        key: `${at} ${column.name}`,
        title: column.name,
        format,
        value: (row) => column.values[row],
        width: Math.min(width, 170),
        grow: column.numeric ? 0 : Math.min(width, 500),
      };
    });
    const link = (row: number) => {
      const to = linkOf(result.columns, row);
      return to && <ViewLink to={to}>{to.view === "ops" ? "Op" : "Timeline"}</ViewLink>;
    };
    const linked = rows.some((row) => linkOf(result.columns, row));
    const open = { key: "link", title: "Open", width: 84, value: () => "", render: link };
    return linked ? [open, ...made] : made;
  }, [result, rows, units]);

  const save = () =>
    request(urlOf("api/sql/csv", { ...selection(), query }))
      .then(async (response) => saveFile("query.csv", await response.blob()))
      .catch((error) => setFailure(messageOf(error)));

  const cut = result.row_count > rows.length;
  return (
    <>
      {failure && <Callout tone="critical">{failure}</Callout>}
      {cut && (
        <Callout>
          These are the first {formatCount(rows.length)} of {formatCount(result.row_count)} rows.
          The CSV has all of them.
        </Callout>
      )}
      <Table
        label="Result"
        rows={rows}
        columns={columns}
        onCsv={save}
        toolbar={<Toggle label="Show units" value={units} onChange={setUnits} />}
        empty="The query gave no rows."
      />
    </>
  );
}
