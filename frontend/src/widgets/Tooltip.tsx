import type { ComponentChildren } from "preact";

/** What a tooltip says. It is drawn as text, whatever the names hold. */
export interface Tip {
  title: string;
  /** Label, value, and optionally the colour of a swatch. */
  rows?: readonly (readonly [label: string, value: string, color?: string])[];
}

export function TipContent({ tip }: { tip: Tip }) {
  return (
    <div class="tip">
      <strong>{tip.title}</strong>
      {tip.rows?.map(([label, value, color]) => (
        <div key={label}>
          <span>
            {color && <span class="swatch" style={{ background: color }} />}
            {label}
          </span>
          <span>{value}</span>
        </div>
      ))}
    </div>
  );
}

/** Beside the pointer (`clientX`, `clientY`), on the side that has more room. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const gap = 14;
  const style = {
    ...(x < innerWidth * 0.6 ? { left: `${x + gap}px` } : { right: `${innerWidth - x + gap}px` }),
    ...(y < innerHeight * 0.6 ? { top: `${y + gap}px` } : { bottom: `${innerHeight - y + gap}px` }),
  };
  return (
    <div class="tooltip" role="tooltip" style={style}>
      {children}
    </div>
  );
}
