import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { type Column, cellValue, rowMatcher, type Sort, sortRows } from "./columns";
import { Button, Search, Spacer, Toolbar } from "./controls";
import { saveFile, toCsv } from "./csv";
import { counted, formatCount } from "./format";
import { Grid } from "./Grid";

export interface TableProps<Row> {
  /** Names the table for screen readers and tests, and its CSV file. */
  label: string;
  rows: readonly Row[];
  /** Keep the array the same between renders, or a large table is sorted again each time. */
  columns: readonly Column<Row>[];
  /** The order at first; without it, the rows' own. */
  sort?: Sort;
  rowKey?: (row: Row) => string | number;
  /** The key of the selected row, which is scrolled into view. */
  selected?: string | number | null;
  onSelect?: (row: Row) => void;
  /** Without it, the table fills its parent. */
  maxHeight?: number;
  /** More controls, beside the filter. */
  toolbar?: ComponentChildren;
  /** No filter, count or CSV button. */
  bare?: boolean;
  /** To keep the filter in the URL. */
  filter?: string;
  onFilter?: (text: string) => void;
  /** Replaces saving the rows shown, where the server holds more. */
  onCsv?: () => void;
  empty?: string;
}

export function Table<Row>(props: TableProps<Row>) {
  const { label, rows, columns, rowKey, selected } = props;
  const [sort, setSort] = useState(props.sort);
  const [ownFilter, setOwnFilter] = useState("");
  const filter = props.filter ?? ownFilter;
  const sorted = useMemo(() => sortRows(rows, columns, sort), [rows, columns, sort]);
  const shown = useMemo(
    () => (filter ? sorted.filter(rowMatcher(columns, filter)) : sorted),
    [sorted, columns, filter],
  );
  const current =
    rowKey && selected != null ? shown.findIndex((row) => rowKey(row) === selected) : -1;

  const save = () => {
    const values = shown.map((row) => columns.map((column) => cellValue(column, row)));
    const name = `${label.toLowerCase().replace(/\W+/g, "-")}.csv`;
    saveFile(name, toCsv([columns.map(({ key }) => key), ...values]));
  };

  return (
    <div class={props.maxHeight ? "table" : "table fill"}>
      {!props.bare && (
        <Toolbar>
          <Search label="Filter" value={filter} onChange={props.onFilter ?? setOwnFilter} />
          {props.toolbar}
          <Spacer />
          <span class="note">
            {shown.length < rows.length && `${formatCount(shown.length)} of `}
            {counted(rows.length, "row")}
          </span>
          <Button kind="quiet" icon="download" onClick={props.onCsv ?? save}>
            CSV
          </Button>
        </Toolbar>
      )}
      <Grid
        label={label}
        rows={shown}
        columns={columns}
        current={current}
        revealKey={selected}
        onSelect={props.onSelect}
        sort={sort}
        onSort={setSort}
        maxHeight={props.maxHeight}
        empty={rows.length ? "No row matches the filter." : (props.empty ?? "No rows.")}
      />
    </div>
  );
}
