import type { ComponentChildren, Ref } from "preact";
import { Icon, type IconName } from "./Icon";

/** The row of controls above a view. `<Spacer />` pushes what follows to the right. */
export function Toolbar({ children }: { children: ComponentChildren }) {
  return <div class="toolbar">{children}</div>;
}

export function Spacer() {
  return <span class="spacer" />;
}

interface ButtonProps {
  onClick?: () => void;
  icon?: IconName;
  /** The tooltip, and the name of a button that has only an icon. */
  title?: string;
  kind?: "primary" | "quiet";
  type?: "button" | "submit";
  disabled?: boolean;
  children?: ComponentChildren;
}

export function Button({ icon, kind, type = "button", children, ...rest }: ButtonProps) {
  const classes = `button ${kind ?? ""} ${children ? "" : "icon-only"}`;
  return (
    <button type={type} class={classes} aria-label={children ? undefined : rest.title} {...rest}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export type Choice<T> = T | { value: T; label: string };

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: readonly Choice<T>[];
  onChange: (value: T) => void;
}

function labelled<T extends string | number>(options: readonly Choice<T>[]) {
  return options.map((one) => (typeof one === "object" ? one : { value: one, label: `${one}` }));
}

export function Select<T extends string | number>(props: ChoiceProps<T>) {
  const options = labelled(props.options);
  const choose = (index: number) => {
    const chosen = options[index];
    if (chosen) props.onChange(chosen.value);
  };
  return (
    <label class="field">
      <span>{props.label}</span>
      <select
        aria-label={props.label}
        value={String(props.value)}
        onChange={(event) => choose(event.currentTarget.selectedIndex)}
      >
        {options.map(({ value, label }) => (
          <option key={value} value={String(value)}>
            {label}
          </option>
        ))}
      </select>
    </label>
  );
}

/** A few choices side by side. `label` is for screen readers, unless `showLabel` is set. */
export function Segmented<T extends string | number>(
  props: ChoiceProps<T> & { showLabel?: boolean },
) {
  return (
    <div class="field" role="group" aria-label={props.label}>
      {props.showLabel && <span>{props.label}</span>}
      <div class="segmented">
        {labelled(props.options).map(({ value, label }) => (
          <button
            key={value}
            type="button"
            aria-pressed={value === props.value}
            onClick={() => props.onChange(value)}
          >
            {label}
          </button>
        ))}
      </div>
    </div>
  );
}

export function Toggle(props: { label: string; value: boolean; onChange: (on: boolean) => void }) {
  return (
    <label class="toggle">
      <input
        type="checkbox"
        checked={props.value}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

interface SearchProps {
  label: string;
  value: string;
  onChange: (text: string) => void;
  onKeyDown?: (event: KeyboardEvent) => void;
  inputRef?: Ref<HTMLInputElement>;
}

export function Search({ label, value, onChange, onKeyDown, inputRef }: SearchProps) {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={inputRef}
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
    </label>
  );
}
