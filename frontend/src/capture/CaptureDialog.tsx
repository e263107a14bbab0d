import { Button, Callout, Dialog, Prose } from "../widgets";
import { Fields } from "./Fields";
import { withFix } from "./form";
import { Problems } from "./Problems";
import { Progress, Workers } from "./Progress";
import { end, error, form, isOpen, isStarting, start, status } from "./session";
import { type Fix, isOver, type Status } from "./types";

const FORM_ID = "capture-form";

function back(): void {
  status.value = null;
  error.value = null;
}

/** A running capture goes on behind a closed dialog. */
function close(): void {
  isOpen.value = false;
  if (!status.value || isOver(status.value)) back();
}

function captureWith(fix: Fix): void {
  form.value = withFix(form.value, fix);
  void start();
  form.value = { ...form.value, delay_ms: "0" };
}

function Outcome({ now }: { now: Status }) {
  const saved = now.workers.filter((worker) => worker.state === "saved").length;
  const part = saved < now.workers.length ? ` ${saved} of ${now.workers.length} workers` : "";
  return (
    <div class="capture-stack" role={now.path ? "status" : "alert"}>
      {now.path && (
        <Callout tone="good">
          Saved{part} {now.run ? "as" : "in"} <strong>{now.run ?? now.path}</strong>
          {now.run && ", which is now open."}
        </Callout>
      )}
      <Problems problems={now.problems} tone={now.path ? "warning" : "critical"} />
      {now.doubts.map(({ problem, fix }) => (
        <Problems key={problem.code} problems={[problem]} tone="warning">
          {fix && <Button onClick={() => captureWith(fix)}>{fix.label}</Button>}
        </Problems>
      ))}
      {now.workers.length > 1 && now.path && <Workers workers={now.workers} />}
    </div>
  );
}

function Actions({ now }: { now: Status | null }) {
  if (!now) {
    const disabled = isStarting.value || !form.value.target.trim();
    return (
      <>
        <Button onClick={close}>Cancel</Button>
        <button type="submit" form={FORM_ID} class="button primary" disabled={disabled}>
          Capture
        </button>
      </>
    );
  }
  if (!isOver(now)) {
    const canStop = now.stage === "recording" && !now.cannot_stop;
    return (
      <>
        <Button onClick={() => end("cancel")} disabled={now.stage === "saving"}>
          Cancel capture
        </Button>
        <Button kind="primary" onClick={() => end("stop")} disabled={!canStop}>
          Stop and keep
        </Button>
      </>
    );
  }
  return (
    <>
      <Button onClick={back}>Change settings</Button>
      <Button kind="primary" onClick={now.path ? close : start}>
        {now.path ? "View profile" : "Try again"}
      </Button>
    </>
  );
}

export function CaptureDialog() {
  const now = status.value;
  return (
    <Dialog title="Capture profile" width={580} onClose={close} footer={<Actions now={now} />}>
      <div class="capture-stack">
        {!now ? (
          <Fields id={FORM_ID} />
        ) : isOver(now) ? (
          <Outcome now={now} />
        ) : (
          <Progress now={now} />
        )}
        {error.value && (
          <div role="alert">
            <Callout tone="critical">
              <Prose text={error.value} />
            </Callout>
          </div>
        )}
      </div>
    </Dialog>
  );
}
