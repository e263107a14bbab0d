import { useMemo } from "preact/hooks";
import { useView } from "../../api";
import { param, setParams } from "../../app/state";
import { Tail } from "../../ops/columns";
import { LoadRest } from "../../ops/OpsTable";
import { Strip } from "../../ops/Summary";
import { rowLimit, saveCsv, useFilter } from "../../ops/state";
import {
  CodeBlock,
  type Column,
  counted,
  Details,
  Facts,
  formatBytes,
  formatCount,
  formatShare,
  formatTime,
  Loaded,
  type Maybe,
  OpLinks,
  Split,
  Stat,
  Table,
} from "../../widgets";

interface Kernel {
  /** Names run to kilobytes and recur, so the address holds this. */
  rank: number;
  name: string;
  op: string | null;
  module: string | null;
  op_name: string | null;
  grid: string | null;
  block: string | null;
  registers: Maybe;
  static_shared_bytes: Maybe;
  dynamic_shared_bytes: Maybe;
  occupancy: Maybe;
  occurrences: number;
  total_ps: number;
  mean_ps: Maybe;
  min_ps: Maybe;
  max_ps: Maybe;
  share: Maybe;
}

interface Result {
  kernel_count: number;
  launches: number;
  total_ps: number;
  tensor_core_ps: number;
  eligible_without_tensor_cores_ps: number;
  rows: Kernel[];
  left_out: number;
}

const GUESS = "No profile records this. It is a guess from the names of kernels and ops.";
const COLUMNS: Column<Kernel>[] = [
  { key: "name", title: "Kernel", format: "code", width: 240, grow: 2 },
  {
    key: "op",
    title: "Framework op",
    width: 200,
    grow: 2,
    render: (row) => <Tail text={row.op ?? "–"} />,
  },
  { key: "total_ps", title: "Time", format: "time" },
  { key: "share", title: "Share", format: "share", bar: true, width: 96 },
  { key: "occurrences", title: "Count", format: "count", width: 76 },
  { key: "mean_ps", title: "Mean", format: "time" },
  { key: "uses_tensor_cores", title: "Tensor Cores", width: 110, help: GUESS },
  { key: "tensor_core_eligible", title: "Eligible", width: 80, help: GUESS },
  { key: "occupancy", title: "Occupancy", format: "share", help: "Theoretical" },
  { key: "grid", title: "Grid", width: 104 },
  { key: "block", title: "Block", width: 84 },
  { key: "registers", title: "Registers", format: "count", help: "Per thread" },
  { key: "min_ps", title: "Shortest", format: "time" },
  { key: "max_ps", title: "Longest", format: "time" },
];

export default function Kernels() {
  const resource = useView<Result>("kernels", { search: useFilter().search, limit: rowLimit() });
  return <Loaded resource={resource}>{(data) => <Content data={data} />}</Loaded>;
}

function Content({ data }: { data: Result }) {
  const { filter, onFilter } = useFilter();
  const { rows } = data;
  const columns = useMemo(
    () =>
      COLUMNS.filter(
        ({ key }) => !rows.length || rows.some((row) => row[key as keyof Kernel] != null),
      ),
    [rows],
  );
  const selected = rows.find((row) => `${row.rank}` === param("row"));
  const ofAll = (ps: number) => formatShare(ps / data.total_ps);
  return (
    <>
      <Strip>
        <Stat
          label="Kernel time"
          value={formatTime(data.total_ps)}
          note={counted(data.kernel_count, "configuration")}
        />
        <Stat
          label="Launches"
          value={formatCount(data.launches)}
          note={`${formatTime(data.total_ps / data.launches)} each, on average`}
        />
        <Stat
          label="On Tensor Cores"
          value={ofAll(data.tensor_core_ps)}
          note="of kernel time"
          help={GUESS}
          estimated
        />
        <Stat
          label="Eligible, but not on them"
          value={ofAll(data.eligible_without_tensor_cores_ps)}
          note="kernels of matrix ops"
          help={GUESS}
          estimated
        />
      </Strip>
      <Split>
        <Table
          label="Kernels"
          rows={rows}
          columns={columns}
          rowKey={(row) => `${row.rank}`}
          selected={param("row")}
          onSelect={(row) => setParams({ row: row.rank })}
          filter={filter}
          onFilter={onFilter}
          onCsv={() => saveCsv("kernels", { search: filter })}
          toolbar={<LoadRest count={data.left_out} />}
        />
        {selected && <Panel kernel={selected} />}
      </Split>
    </>
  );
}

function Panel({ kernel }: { kernel: Kernel }) {
  return (
    <Details title="Kernel" onClose={() => setParams({ row: null })}>
      <Facts
        rows={[
          ["Framework op", kernel.op],
          ["Time", `${formatTime(kernel.total_ps)} (${formatShare(kernel.share)})`],
          ["Launches", `${formatCount(kernel.occurrences)} × ${formatTime(kernel.mean_ps)}`],
          ["Range", `${formatTime(kernel.min_ps)} to ${formatTime(kernel.max_ps)}`],
          ["Grid", kernel.grid],
          ["Block", kernel.block],
          ["Registers per thread", formatCount(kernel.registers)],
          ["Static shared memory", formatBytes(kernel.static_shared_bytes)],
          ["Dynamic shared memory", formatBytes(kernel.dynamic_shared_bytes)],
          ["Occupancy", formatShare(kernel.occupancy)],
        ]}
      />
      {kernel.op_name && (
        <>
          <h3>Its op</h3>
          {kernel.module && <span class="mono ops-name">{kernel.op_name}</span>}
          <OpLinks module={kernel.module} op={kernel.op_name} />
        </>
      )}
      <h3>Name</h3>
      <CodeBlock text={kernel.name} />
    </Details>
  );
}
