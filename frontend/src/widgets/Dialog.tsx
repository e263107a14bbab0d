import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./controls";

interface DialogProps {
  title: string;
  onClose: () => void;
  footer?: ComponentChildren;
  width?: number;
  children: ComponentChildren;
}

/** Modal, and open for as long as it is rendered. Escape closes it. */
export function Dialog({ title, onClose, footer, width = 520, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) queueMicrotask(() => opener.focus());
    };
  }, []);
  return (
    <dialog ref={dialog} aria-label={title} style={{ width: `${width}px` }} onClose={onClose}>
      <header>
        <h2>{title}</h2>
        <Button kind="quiet" icon="close" title="Close" onClick={onClose} />
      </header>
      <div class="dialog-body" tabIndex={0}>
        {children}
      </div>
      {footer && <footer>{footer}</footer>}
    </dialog>
  );
}
