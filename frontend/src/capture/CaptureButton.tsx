import { useEffect } from "preact/hooks";
import { server } from "../app/runs";
import { Button } from "../widgets";
import { CaptureDialog } from "./CaptureDialog";
import { edit, isOpen, resume, status } from "./session";
import { isOver } from "./types";
import "./capture.css";

let prefilled = false;

function openCaptureDialog(): void {
  const address = server.value?.capture_address;
  if (address && !prefilled && !status.value) edit({ target: address, kind: "address" });
  prefilled = true;
  isOpen.value = true;
}

export function CaptureButton() {
  useEffect(resume, []);
  if (!server.value?.capture_enabled) return null;
  const running = status.value !== null && !isOver(status.value);
  return (
    <>
      <Button kind="primary" icon="record" onClick={openCaptureDialog}>
        {running ? "Capturing…" : "Capture profile"}
      </Button>
      {isOpen.value && <CaptureDialog />}
    </>
  );
}
