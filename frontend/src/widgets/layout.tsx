import type { ComponentChildren } from "preact";
import { Button } from "./controls";
import { formatShare, UNKNOWN } from "./format";
import { Icon } from "./Icon";

interface Parent {
  children?: ComponentChildren;
}

export type Tone = "info" | "good" | "warning" | "critical";

/** A padded column of cards that scrolls. */
export function Page({ children }: Parent) {
  return (
    <div class="page" tabIndex={0}>
      {children}
    </div>
  );
}

/** Cards side by side, which stack when there is no room. */
export function Columns({ children }: Parent) {
  return <div class="columns">{children}</div>;
}

/** Fills the view. Its first child takes the room that a `<Details>` after it leaves. */
export function Split({ children }: Parent) {
  return <div class="split">{children}</div>;
}

/** A column that fills its parent, in which a table or a chart without a height stretches. */
export function Fill({ children }: Parent) {
  return <div class="fill">{children}</div>;
}

interface CardProps extends Parent {
  title?: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  /** No padding, for a table. */
  flush?: boolean;
}

export function Card({ title, note, actions, flush, children }: CardProps) {
  return (
    <section class="card">
      {(title || actions) && (
        <header>
          <h2>{title}</h2>
          <span class="note">{note}</span>
          {actions}
        </header>
      )}
      <div class={flush ? "card-body flush" : "card-body"}>{children}</div>
    </section>
  );
}

export function Stats({ children }: Parent) {
  return <div class="stats">{children}</div>;
}

interface StatProps {
  label: string;
  value: ComponentChildren;
  note?: ComponentChildren;
  help?: string;
  tone?: Tone;
  estimated?: boolean;
}

export function Stat({ label, value, note, help, tone, estimated }: StatProps) {
  return (
    <div class="stat" title={help}>
      <div class="stat-label">{label}</div>
      <div class="stat-figure">
        <div class={`stat-value ${tone ?? ""}`}>{value ?? UNKNOWN}</div>
        {estimated && <Badge>estimate</Badge>}
      </div>
      {note && <div class="note">{note}</div>}
    </div>
  );
}

export function Badge({ tone, title, children }: Parent & { tone?: Tone; title?: string }) {
  return (
    <span class={`badge ${tone ?? ""}`} title={title}>
      {children}
    </span>
  );
}

export function Callout({ tone = "info", children }: Parent & { tone?: Tone }) {
  const icon = tone === "info" ? "info" : tone === "good" ? "check" : "warning";
  return (
    <div class={`callout ${tone}`}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

export function Swatch({ color }: { color: string }) {
  return <span class="swatch" style={{ background: color }} />;
}

export interface LegendItem {
  label: string;
  color: string;
  note?: string;
}

export function Legend({ items }: { items: readonly LegendItem[] }) {
  return (
    <ul class="legend">
      {items.map(({ label, color, note }) => (
        <li key={label}>
          <Swatch color={color} />
          {label} {note && <span class="note">{note}</span>}
        </li>
      ))}
    </ul>
  );
}

/** Parts of a whole as one bar, with a legend. */
export function ShareBar({ parts }: { parts: readonly (LegendItem & { value: number })[] }) {
  const shown = parts.filter((part) => part.value > 0);
  const total = shown.reduce((sum, part) => sum + part.value, 0);
  const items = shown.map((part) => ({ note: formatShare(part.value / total), ...part }));
  return (
    <div>
      <div class="share-bar">
        {items.map(({ label, color, value, note }) => (
          <span
            key={label}
            title={`${label} ${note}`}
            style={{ flexGrow: (100 * value) / total, background: color }}
          />
        ))}
      </div>
      <Legend items={items} />
    </div>
  );
}

/** The panel at the side of a `<Split>`, about what is selected. */
export function Details(props: Parent & { title: string; onClose?: () => void }) {
  return (
    <aside class="details" aria-label="Details">
      <header>
        <h2>{props.title}</h2>
        {props.onClose && (
          <Button kind="quiet" icon="close" title="Close" onClick={props.onClose} />
        )}
      </header>
      <div class="details-body" tabIndex={0}>
        {props.children}
      </div>
    </aside>
  );
}

/** Labelled values. Null is a dash; an undefined value leaves its row out. */
export function Facts({ rows }: { rows: readonly (readonly [string, ComponentChildren])[] }) {
  return (
    <dl class="facts">
      {rows
        .filter(([, value]) => value !== undefined)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value ?? UNKNOWN}</dd>
          </div>
        ))}
    </dl>
  );
}
