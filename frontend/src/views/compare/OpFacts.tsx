import { Facts, formatCount } from "../../widgets";
import type { Row } from "./types";

function both(before: string | null | undefined, now: string | null | undefined) {
  return before && before !== now ? `${before} → ${now}` : now;
}

/** What the table has no room for. */
export function OpFacts({ row }: { row: Row }) {
  const counts = both(formatCount(row.base_ops), formatCount(row.new_ops));
  return (
    <section class="compare-basis" aria-label="The selected op">
      <Facts
        rows={[
          ["Op", both(row.base_name, row.name)],
          ["Scope", row.scope ?? null],
          ["Source", row.source ?? null],
          ["Shape", both(row.base_shape, row.shape) ?? null],
          ["Category", row.category ?? null],
          ["Ops alike", Math.max(row.base_ops, row.new_ops) > 1 ? counts : undefined],
        ]}
      />
    </section>
  );
}
