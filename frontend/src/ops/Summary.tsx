/** The run's totals and caveats, above an op view. */
import type { ComponentChildren } from "preact";
import {
  Callout,
  counted,
  formatCount,
  formatShare,
  formatTime,
  type Maybe,
  Prose,
  Stat,
} from "../widgets";
import { atLeast, formatByteRate, formatFlopRate } from "./columns";
import "./ops.css";
import type { Heading } from "./types";

export function Strip({ children }: { children: ComponentChildren }) {
  return <div class="ops-strip">{children}</div>;
}

export function Notes({ notes }: { notes: readonly string[] }) {
  return (
    <>
      {notes.map((note) => (
        <Callout key={note}>
          <Prose text={note} />
        </Callout>
      ))}
    </>
  );
}

interface UseProps {
  label: string;
  prefix?: string;
  share: Maybe;
  withIdle: Maybe;
  rate: string;
  peak: string;
  source: string | null;
  estimated: boolean;
}

function Use({ label, prefix = "", share, withIdle, rate, peak, source, estimated }: UseProps) {
  if (share == null) {
    return <Stat label={label} value={prefix + rate} note="Peak unknown" estimated={estimated} />;
  }
  const value = (
    <>
      {prefix + formatShare(share)}
      {withIdle != null && <small>{formatShare(withIdle)} with idle</small>}
    </>
  );
  const note = `${rate} of ${peak}, ${source}`;
  return <Stat label={label} value={value} note={note} help={note} estimated={estimated} />;
}

export function Summary({ heading }: { heading: Heading }) {
  const { utilization: use, forward_ps, backward_ps, op_ps } = heading;
  const { peaks } = use;
  const place = heading.hardware === "GPU" ? "GPU" : "core";
  const where =
    heading.hardware === "CPU" || !heading.devices ? "" : counted(heading.devices, place);
  const busy = op_ps == null ? null : op_ps + heading.unattributed_ps;
  return (
    <>
      <Strip>
        {busy == null ? (
          <Stat label="Ops" value={formatCount(heading.op_count)} />
        ) : (
          <Stat
            label="Op time"
            value={formatTime(busy)}
            note={counted(heading.op_count, "op") + (where && ` on ${where}`)}
            help="Summed over cores, or over threads on a CPU"
          />
        )}
        {heading.idle_share != null && (
          <Stat
            label="Idle"
            value={formatShare(heading.idle_share)}
            note={heading.idle_ps != null && `${formatTime(heading.idle_ps)} between ops`}
            help="From each device's first op or step to its last, warm-up included"
          />
        )}
        {!!forward_ps && !!backward_ps && !!op_ps && (
          <Stat
            label="Forward / backward"
            value={`${formatShare(forward_ps / op_ps)} / ${formatShare(backward_ps / op_ps)}`}
            note={`${formatTime(forward_ps)} / ${formatTime(backward_ps)}`}
          />
        )}
        {use.flops_per_second != null && (
          <Use
            label="Compute"
            prefix={atLeast({ ...use, self_ps: use.busy_ps })}
            share={use.flop_utilization}
            withIdle={use.flop_utilization_with_idle}
            rate={formatFlopRate(use.flops_per_second)}
            peak={formatFlopRate(peaks.flops_per_second)}
            source={peaks.flops_source}
            estimated={use.estimated}
          />
        )}
        {use.bytes_per_second != null && (
          <Use
            label="Memory bandwidth"
            share={use.bandwidth_utilization}
            withIdle={use.bandwidth_utilization_with_idle}
            rate={formatByteRate(use.bytes_per_second)}
            peak={formatByteRate(peaks.hbm_bytes_per_second)}
            source={peaks.hbm_source}
            estimated={use.estimated}
          />
        )}
      </Strip>
      <Notes notes={heading.notes} />
    </>
  );
}
