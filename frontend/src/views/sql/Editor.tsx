import type { Ref } from "preact";

const KEYWORDS =
  "all and as asc between by case cast desc distinct else end except exists filter from group " +
  "having ilike in inner intersect is join left like limit not null offset on or order over " +
  "partition qualify select then union using when where with";
const TOKEN = new RegExp(
  `(--.*|'[^']*'?|\\b\\d[\\d._e]*|\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  "i",
);

function tokenClass(token: string): string {
  if (token.startsWith("--")) return "sql-comment";
  return /^['\d]/.test(token) ? "sql-literal" : "sql-keyword";
}

interface EditorProps {
  text: string;
  onChange: (text: string) => void;
  onRun: () => void;
  inputRef: Ref<HTMLTextAreaElement>;
}

/** A plain text area, with clear letters, over a coloured copy of its text. */
export function Editor({ text, onChange, onRun, inputRef }: EditorProps) {
  const pieces = `${text}\n`.split(TOKEN);
  return (
    <div class="sql-editor">
      <pre aria-hidden="true">
        {pieces.map((piece, i) =>
          i % 2 ? (
            <span key={i} class={tokenClass(piece)}>
              {piece}
            </span>
          ) : (
            piece
          ),
        )}
      </pre>
      <textarea
        ref={inputRef}
        aria-label="Query"
        spellcheck={false}
        autocapitalize="off"
        value={text}
        onInput={(event) => onChange(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          onRun();
        }}
      />
    </div>
  );
}
