import { useMemo } from "preact/hooks";
import { useView } from "../../api";
import { param, setParams } from "../../app/state";
import { formatByteRate, formatFlopRate, Tail } from "../../ops/columns";
import { LoadRest } from "../../ops/OpsTable";
import { Notes, Strip } from "../../ops/Summary";
import { rowLimit, saveCsv, useFilter } from "../../ops/state";
import {
  type Column,
  categoryColor,
  counted,
  Details,
  Facts,
  formatCount,
  formatShare,
  formatTime,
  Loaded,
  type Maybe,
  OpLinks,
  SERIES,
  Segmented,
  ShareBar,
  Split,
  Stat,
  Table,
  Toggle,
  Toolbar,
  ViewLink,
} from "../../widgets";

interface Row {
  side: string;
  kind: string;
  name: string;
  type: string | null;
  stage: string | null;
  occurrences: Maybe;
  total_ps: Maybe;
  self_ps: Maybe;
  share: Maybe;
  eager: boolean | null;
  module: string | null;
  op: string | null;
}

interface Side {
  side: string;
  op_count: number;
  op_ps: number;
  idle_ps: Maybe;
  eager_ps: number;
  left_out: number;
  types: { type: string | null; self_ps: Maybe }[];
}

interface Result {
  sides: Side[];
  estimated: boolean;
  notes: string[];
  rows: Row[];
}

const keyOf = (row: Row) => (row.stage ? `${row.name} ${row.stage}` : row.name);
const meanOf = (row: Row) => (row.occurrences ? (row.total_ps ?? 0) / row.occurrences : null);

function columnsOf(rows: readonly Row[], estimated: boolean): Column<Row>[] {
  const [mark, help] = estimated ? ["≈ ", "Estimated from the HLO"] : ["", undefined];
  const all: Column<Row>[] = [
    { key: "name", title: "Op", width: 280, grow: 3, render: (row) => <Tail text={row.name} /> },
    { key: "type", title: "Type", width: 170, grow: 1 },
    { key: "stage", title: "Stage" },
    { key: "self_ps", title: "Self time", format: "time", help: "Less the ops inside it" },
    { key: "share", title: "Share", format: "share", bar: true, width: 96 },
    { key: "occurrences", title: "Count", format: "count", width: 76 },
    { key: "total_ps", title: "Total time", format: "time" },
    { key: "mean_ps", title: "Mean", format: "time", value: meanOf },
    {
      key: "flops_per_second",
      title: `${mark}FLOP rate`,
      format: formatFlopRate,
      width: 116,
      help,
    },
    { key: "bytes_per_second", title: `${mark}Bandwidth`, format: formatByteRate, help },
    {
      key: "tensor_core_share",
      title: "Tensor Cores",
      format: "share",
      help: "Guessed from kernel names",
    },
    { key: "bound_by", title: "Bound by", width: 96 },
    { key: "eager", title: "Eager", width: 72 },
  ];
  // PyTorch's ops are named after their types.
  const typed = rows.some((row) => row.type !== row.name);
  const telling = all.filter(({ key }) => key !== "type" || typed);
  return telling.filter(
    ({ key, value }) => value || !rows.length || rows.some((row) => row[key as keyof Row]),
  );
}

export default function FrameworkOps() {
  const idle = param("idle") === "1";
  const resource = useView<Result>("framework-ops", {
    idle,
    search: useFilter().search,
    limit: rowLimit(),
  });
  return <Loaded resource={resource}>{(data) => <Content data={data} idle={idle} />}</Loaded>;
}

function Content({ data, idle }: { data: Result; idle: boolean }) {
  const side = (data.sides.find((one) => one.side === param("side")) ?? data.sides[0]) as Side;
  const rows = useMemo(() => data.rows.filter((row) => row.side === side.side), [data, side]);
  const columns = useMemo(() => columnsOf(rows, data.estimated), [rows, data]);
  const { filter, onFilter } = useFilter();
  const selected = rows.find((row) => keyOf(row) === param("row"));
  const titles: Record<string, string> = { device: "Device", host: "Host" };
  return (
    <>
      <Toolbar>
        <Segmented
          label="Where the ops ran"
          value={side.side}
          options={data.sides.map((one) => ({ value: one.side, label: titles[one.side] ?? "" }))}
          onChange={(next) => setParams({ side: next, row: null })}
        />
        <Toggle label="Idle" value={idle} onChange={(on) => setParams({ idle: on ? 1 : null })} />
      </Toolbar>
      <Totals side={side} />
      {side.side === "device" && <Notes notes={data.notes} />}
      <Split>
        <Table
          label="Framework ops"
          rows={rows}
          columns={columns}
          rowKey={keyOf}
          selected={param("row")}
          onSelect={(row) => setParams({ row: keyOf(row) })}
          filter={filter}
          onFilter={onFilter}
          onCsv={() => saveCsv("framework-ops", { side: side.side, idle, search: filter })}
          toolbar={<LoadRest count={side.left_out} />}
        />
        {selected && <Panel row={selected} />}
      </Split>
    </>
  );
}

function Totals({ side }: { side: Side }) {
  const parts = side.types.map(({ type, self_ps }, index) => ({
    label: type ?? "Others",
    value: self_ps ?? 0,
    color: type && type !== "Idle" ? (SERIES[index] ?? "") : categoryColor(type ? "idle" : "gap"),
  }));
  return (
    <Strip>
      <Stat label="Op time" value={formatTime(side.op_ps)} note={counted(side.op_count, "op")} />
      <Stat
        label="Idle"
        value={formatTime(side.idle_ps)}
        note={side.side === "host" ? "summed over threads" : "summed over cores"}
      />
      {side.eager_ps > 0 && (
        <Stat
          label="Eager"
          value={formatShare(side.eager_ps / side.op_ps)}
          note="outside tf.function"
        />
      )}
      <div class="ops-types">
        <ShareBar parts={parts} />
      </div>
    </Strip>
  );
}

function Panel({ row }: { row: Row }) {
  return (
    <Details title={row.type ?? row.name} onClose={() => setParams({ row: null })}>
      <Facts
        rows={[
          ["Name", row.name],
          ["Stage", row.stage ?? undefined],
          ["Self time", `${formatTime(row.self_ps)} (${formatShare(row.share)})`],
          ["Total time", formatTime(row.total_ps)],
          [
            "Runs",
            row.occurrences
              ? `${formatCount(row.occurrences)} × ${formatTime(meanOf(row))}`
              : undefined,
          ],
        ]}
      />
      {row.op && (
        <>
          <h3>Its costliest op</h3>
          <span class="mono ops-name">{row.op}</span>
          <OpLinks module={row.module} op={row.op} />
          <ViewLink to={{ view: "ops", filter: row.name }}>All its ops</ViewLink>
        </>
      )}
      {row.kind === "op" && row.side === "host" && (
        <ViewLink to={{ view: "timeline", search: row.name }}>Find it in the timeline</ViewLink>
      )}
    </Details>
  );
}
