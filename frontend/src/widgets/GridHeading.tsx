import { type Column, numberFormat, type Sort } from "./columns";
import { Icon } from "./Icon";

const NARROWEST_PX = 48;

interface GridHeadingProps<Row> {
  column: Column<Row>;
  sort: Sort | undefined;
  onSort: (sort: Sort) => void;
  onResize: (width: number) => void;
}

/** Click to sort; drag its right edge to resize. */
export function GridHeading<Row>({ column, sort, onSort, onResize }: GridHeadingProps<Row>) {
  const numeric = Boolean(numberFormat(column));
  const sorted = sort?.key === column.key ? sort : undefined;
  const descending = sorted ? !sorted.descending : numeric;

  const startResizing = (start: PointerEvent) => {
    const edge = start.currentTarget as HTMLElement;
    const width = edge.parentElement?.offsetWidth ?? 0;
    const move = (now: PointerEvent) =>
      onResize(Math.max(NARROWEST_PX, width + now.clientX - start.clientX));
    const stop = () => edge.removeEventListener("pointermove", move);
    start.preventDefault();
    edge.setPointerCapture(start.pointerId);
    edge.addEventListener("pointermove", move);
    edge.addEventListener("lostpointercapture", stop, { once: true });
  };

  return (
    <div
      role="columnheader"
      class={numeric ? "numeric" : ""}
      aria-sort={sorted && (sorted.descending ? "descending" : "ascending")}
    >
      <button
        type="button"
        title={column.help ?? column.title}
        onClick={() => onSort({ key: column.key, descending })}
      >
        <span>{column.title || <span class="visually-hidden">{column.key}</span>}</span>
        {sorted && <Icon name={sorted.descending ? "down" : "up"} />}
      </button>
      <i class="column-edge" onPointerDown={startResizing} />
    </div>
  );
}
