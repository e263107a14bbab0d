import { Card, formatRate, formatShare, formatTime, type Maybe, ViewLink } from "../../widgets";
import type { Utilization } from "./types";

interface LineProps {
  title: string;
  unit: string;
  amount: Maybe;
  peak: Maybe;
  source: string | null;
  shares: [busy: Maybe, whole: Maybe];
}

function Line({ title, unit, amount, peak, source, shares }: LineProps) {
  return (
    <tr>
      <th scope="row">{title}</th>
      <td>{formatRate(amount, unit)}</td>
      <td>{formatRate(peak, `${unit}/s`)}</td>
      <td>{formatShare(shares[0])}</td>
      <td>{formatShare(shares[1])}</td>
      <td class="note">{source ?? "not in this file; choose a chip in Roofline"}</td>
    </tr>
  );
}

/** Each utilisation with all that goes into it: work, over time, over peak. */
export function UtilizationCard({ use }: { use: Utilization }) {
  const unknown = use.busy_ps ? use.unknown_flops_ps / use.busy_ps : 0;
  return (
    <Card
      title="Utilisation"
      note="Work ÷ time ÷ one device's peak; work and time are summed over devices"
      actions={<ViewLink to={{ view: "roofline" }}>Roofline</ViewLink>}
    >
      <table class="overview-utilization">
        <thead>
          <tr>
            <td />
            <th>{use.estimated ? "Work, estimated" : "Work"}</th>
            <th>Peak</th>
            <th>Over busy time, {formatTime(use.busy_ps)}</th>
            <th>Over the window, {formatTime(use.total_ps)}</th>
            <th>The peak is</th>
          </tr>
        </thead>
        <tbody>
          <Line
            title="16-bit FLOPs"
            unit="FLOP"
            amount={use.flops}
            peak={use.peaks.flops_per_second}
            source={use.peaks.flops_source}
            shares={[use.flop_utilization, use.flop_utilization_with_idle]}
          />
          <Line
            title="HBM traffic"
            unit="B"
            amount={use.hbm_bytes}
            peak={use.peaks.hbm_bytes_per_second}
            source={use.peaks.hbm_source}
            shares={[use.bandwidth_utilization, use.bandwidth_utilization_with_idle]}
          />
        </tbody>
      </table>
      {unknown >= 0.01 && (
        <p class="note">
          {formatShare(unknown)} of busy time is in ops whose FLOPs are unknown, such as custom
          kernels, so the true FLOP utilisation is higher.
        </p>
      )}
    </Card>
  );
}
