import { useRef, useState } from "preact/hooks";
import { Button } from "./controls";

export function CodeBlock({ text, wrap = true }: { text: string; wrap?: boolean }) {
  const [copied, setCopied] = useState<string>();
  const code = useRef<HTMLPreElement>(null);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      // Plain HTTP and foreign frames have no clipboard, so leave the text ready for Ctrl+C.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  };
  return (
    <div class="code-block">
      <pre ref={code} class={wrap ? "wrap" : ""} tabIndex={0}>
        {text}
      </pre>
      <Button kind="quiet" icon={copied === text ? "check" : "copy"} title="Copy" onClick={copy} />
    </div>
  );
}

/** A message from the server, with what it puts between backticks set as code. */
export function Prose({ text }: { text: string }) {
  const pieces = text.split(/`([^`\n]+)`/);
  return <>{pieces.map((piece, i) => (i % 2 ? <code key={i}>{piece}</code> : piece))}</>;
}
