/** A button that opens a searchable list, which stays quick with thousands of entries. */
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Icon, useVirtualRows } from "../widgets";

export interface PickerItem {
  value: string;
  label: string;
  aside?: string;
  note?: string | null;
}

interface ListProps {
  label: string;
  items: readonly PickerItem[];
  chosen: readonly string[];
  /** `adding` is set when the entry's box, not the entry, was chosen. */
  onPick: (value: string, adding: boolean) => void;
  multiple?: boolean;
  footer?: ComponentChildren;
}

/** Cut at its start if it is too long: runs and hosts differ at the end. */
function Name({ text }: { text: string }) {
  return (
    <span class="picker-name">
      <bdi dir="ltr">{text}</bdi>
    </span>
  );
}

function List({ label, items, chosen, onPick, multiple, footer }: ListProps) {
  const id = useId();
  const input = useRef<HTMLInputElement>(null);
  const scroller = useRef<HTMLDivElement>(null);
  const [filter, setFilter] = useState("");
  const shown = useMemo(() => {
    const words = filter.toLowerCase().split(/\s+/);
    return items.filter((item) => words.every((word) => item.label.toLowerCase().includes(word)));
  }, [items, filter]);
  const firstChosen = () =>
    Math.max(
      0,
      items.findIndex(({ value }) => chosen.includes(value)),
    );
  const [active, setActive] = useState(firstChosen);
  const rowHeight = items.some((item) => item.note) ? 46 : 30;
  const rows = useVirtualRows(scroller, shown.length, rowHeight);

  useLayoutEffect(() => rows.measure(), [rows, rowHeight]);
  useLayoutEffect(() => input.current?.focus(), []);
  useLayoutEffect(() => rows.scrollToIndex(active), [rows, active]);

  const onKeyDown = (event: KeyboardEvent) => {
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
    const item = shown[active];
    if (move) setActive(Math.max(0, Math.min(shown.length - 1, active + move)));
    else if (event.key === "Enter" && item) onPick(item.value, event.shiftKey);
    else return;
    event.preventDefault();
  };

  const option = (item: PickerItem, index: number, top: number) => (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the search field handles keys
    <div
      key={item.value}
      id={`${id}-${index}`}
      role="option"
      class={index === active ? "active" : ""}
      aria-selected={chosen.includes(item.value)}
      title={[item.label, item.note].filter(Boolean).join("\n")}
      style={{ top: `${top}px`, height: `${rowHeight}px` }}
      onClick={(event) => onPick(item.value, Boolean((event.target as Element).closest(".box")))}
    >
      <span class={multiple && item.value ? "tick box" : "tick"}>
        {chosen.includes(item.value) && <Icon name="check" />}
      </span>
      <span class="option-text">
        <Name text={item.label} />
        {item.note && <span class="note">{item.note}</span>}
      </span>
      <span class="note">{item.aside}</span>
    </div>
  );

  return (
    <div class="picker-list" tabIndex={-1}>
      <input
        ref={input}
        type="text"
        role="combobox"
        aria-label={`Find: ${label}`}
        aria-controls={id}
        aria-expanded="true"
        aria-activedescendant={shown[active] && `${id}-${active}`}
        placeholder={"Type to filter"}
        spellcheck={false}
        value={filter}
        onKeyDown={onKeyDown}
        onInput={(event) => {
          setFilter(event.currentTarget.value);
          setActive(0);
        }}
      />
      <div ref={scroller} id={id} role="listbox" aria-label={label} aria-multiselectable={multiple}>
        <div style={{ height: `${shown.length * rowHeight}px` }}>
          {rows
            .getVirtualItems()
            .map(({ index, start }) => option(shown[index] as PickerItem, index, start))}
        </div>
      </div>
      {(shown.length === 0 || footer) && (
        <p class="note">{shown.length ? footer : "Nothing matches."}</p>
      )}
    </div>
  );
}

export function Picker(props: ListProps & { text: string; onOpen?: () => void }) {
  const [open, setOpen] = useState(false);
  const button = useRef<HTMLButtonElement>(null);
  const close = () => {
    setOpen(false);
    button.current?.focus();
  };
  const pick = (value: string, adding: boolean) => {
    props.onPick(value, adding);
    if (!(adding && props.multiple)) close();
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it only hears its children's events
    <div
      class="picker"
      onKeyDown={(event) => event.key === "Escape" && close()}
      onFocusOut={(event) => {
        if (!event.currentTarget.contains(event.relatedTarget as Node | null)) setOpen(false);
      }}
    >
      <button
        ref={button}
        type="button"
        class="button"
        aria-haspopup="listbox"
        aria-expanded={open}
        title={props.text}
        // Safari gives buttons no focus, so the list would close and this click open it again.
        onMouseDown={(event) => event.preventDefault()}
        onClick={() => {
          if (open) return close();
          props.onOpen?.();
          setOpen(true);
        }}
      >
        <span class="note">{props.label}</span> <Name text={props.text} />
        <Icon name="down" />
      </button>
      {open && <List {...props} onPick={pick} />}
    </div>
  );
}
