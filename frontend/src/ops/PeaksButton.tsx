import { useState } from "preact/hooks";
import { Button, Dialog, Facts, Select } from "../widgets";
import { formatByteRate, formatFlopRate } from "./columns";
import { setPeaks, usePeaks } from "./state";
import type { Heading } from "./types";

/** Says where the peaks come from, and takes the user's own. */
export function PeaksButton({ heading }: { heading: Heading | undefined }) {
  const [open, setOpen] = useState(false);
  if (!heading || heading.utilization.hbm_bytes == null) return null;
  const known = heading.utilization.peaks.ridge != null;
  return (
    <>
      <Button kind={known ? "quiet" : undefined} onClick={() => setOpen(true)}>
        {known ? "Peaks" : "Set peaks"}
      </Button>
      {open && <PeaksDialog heading={heading} onClose={() => setOpen(false)} />}
    </>
  );
}

function PeaksDialog({ heading, onClose }: { heading: Heading; onClose: () => void }) {
  const given = usePeaks();
  const [draft, setDraft] = useState(given);
  const { peaks } = heading.utilization;
  const unit = { TPU: "core", GPU: "GPU", CPU: "thread" }[heading.hardware];
  const sourced = (text: string, source: string | null) => source && `${text}, ${source}`;
  const apply = (event: Event) => {
    event.preventDefault();
    setPeaks(draft);
    onClose();
  };
  const figure = (key: string, label: string) => (
    <label class="field">
      <span>{label}</span>
      <input
        type="number"
        min="0.000001"
        max="1000000000"
        step="any"
        value={String(draft[key] ?? "")}
        onInput={(event) => setDraft({ ...draft, [key]: event.currentTarget.value })}
      />
    </label>
  );
  return (
    <Dialog title="Hardware peaks" onClose={onClose}>
      <Facts
        rows={[
          ["Device", peaks.device_type],
          ["Compute", sourced(formatFlopRate(peaks.flops_per_second), peaks.flops_source)],
          ["Memory", sourced(formatByteRate(peaks.hbm_bytes_per_second), peaks.hbm_source)],
        ]}
      />
      <p class="note">
        Peaks are for one {unit}.
        {heading.hardware !== "CPU" && " FLOPs count as 16-bit (bf16) work."}
        {peaks.megacore && " The two cores of a chip share each op, and each records its own half."}{" "}
        Your own figures take precedence over a generation's, and those over the profile's.
      </p>
      <form class="ops-peaks" onSubmit={apply}>
        {heading.hardware === "TPU" && (
          <Select
            label="TPU generation"
            value={String(draft.chip ?? "")}
            options={[{ value: "", label: "As recorded" }, ...heading.chips]}
            onChange={(chip) => setDraft({ ...draft, chip })}
          />
        )}
        {figure("peak_tflops", `TFLOP/s per ${unit}`)}
        {figure("peak_gbps", `GB/s per ${unit}`)}
        <div>
          <Button kind="primary" type="submit">
            Apply
          </Button>
          <Button kind="quiet" onClick={() => setDraft({})}>
            Clear
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
