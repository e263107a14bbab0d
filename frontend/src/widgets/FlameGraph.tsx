import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { inkOn, mix, theme } from "./colors";
import { type Box, layOutFlames } from "./flameLayout";
import { useSize } from "./hooks";
import { type Tip, TipContent, Tooltip } from "./Tooltip";
import { type ChildrenOf, pathTo } from "./tree";

const ROW_PX = 22;

export interface FlameGraphProps<Node> {
  label: string;
  root: Node;
  childrenOf: ChildrenOf<Node>;
  /** The node's width, its children included. */
  sizeOf: (node: Node) => number;
  nameOf: (node: Node) => string;
  /** Hex, from `categoryColor` or `divergingColor` for example. */
  colorOf: (node: Node) => string;
  tipOf: (node: Node) => Tip;
  selected?: Node | null;
  onSelect?: (node: Node) => void;
  /** Fades the nodes whose name lacks this text. */
  search?: string;
}

function fitted(context: CanvasRenderingContext2D, text: string, room: number): string {
  const width = context.measureText(text).width;
  if (width <= room) return text;
  const kept = Math.floor((text.length * room) / width) - 2;
  return kept > 1 ? `${text.slice(0, kept)}…` : "";
}

/** Root on top. Click selects, double-click or Enter zooms, Escape zooms out, arrows move. */
export function FlameGraph<Node>(props: FlameGraphProps<Node>) {
  const { root, childrenOf, sizeOf, nameOf, colorOf, selected, onSelect } = props;
  const holder = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const { width } = useSize(holder);
  const [focus, setFocus] = useState<Node>();
  const [hover, setHover] = useState<{ node: Node; x: number; y: number }>();
  const colors = theme.value;
  const search = props.search?.toLowerCase();

  const boxes = useMemo(() => {
    const path = focus ? pathTo([root], childrenOf, (node) => node === focus) : [];
    return layOutFlames(path.length ? path : [root], childrenOf, sizeOf, width);
  }, [root, focus, childrenOf, sizeOf, width]);
  const height = boxes.reduce((rows, box) => Math.max(rows, box.depth + 1), 1) * ROW_PX;

  useLayoutEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context) return;
    context.canvas.width = Math.round(width * devicePixelRatio);
    context.canvas.height = Math.round(height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${colors.font}`;
    context.textBaseline = "middle";
    context.strokeStyle = colors.text;
    context.lineWidth = 2;
    for (const box of boxes) {
      const [name, y] = [nameOf(box.node), box.depth * ROW_PX];
      const faded = search && !name.toLowerCase().includes(search);
      const fill = faded ? mix(colorOf(box.node), colors.surface, 0.8) : colorOf(box.node);
      const drawn = box.width > 2 ? box.width - 1 : box.width;
      context.fillStyle = fill;
      context.fillRect(box.x, y, drawn, ROW_PX - 1);
      if (box.node === selected) context.strokeRect(box.x + 1, y + 1, drawn - 2, ROW_PX - 3);
      if (box.width < 24) continue;
      context.fillStyle = faded ? colors.muted : inkOn(fill);
      context.fillText(fitted(context, name, box.width - 10), box.x + 5, y + ROW_PX / 2);
    }
  }, [boxes, width, height, colors, selected, search, nameOf, colorOf]);

  const boxAt = (x: number, depth: number) =>
    boxes.find((box) => box.depth === depth && x >= box.x && x < box.x + box.width);
  const under = (event: MouseEvent) => boxAt(event.offsetX, Math.floor(event.offsetY / ROW_PX));
  const select = (box: Box<Node> | undefined) => box && onSelect?.(box.node);

  // The first click of two may open a panel, which moves another box under the pointer.
  const clicked = useRef<Box<Node> | undefined>(undefined);
  const onClick = (event: MouseEvent) => {
    if (event.detail > 1) return;
    clicked.current = under(event);
    select(clicked.current);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    const from = boxes.find((box) => box.node === selected) ?? boxes[0];
    if (!from) return;
    const row = boxes.filter((box) => box.depth === from.depth);
    const actions: Record<string, () => void> = {
      ArrowUp: () => select(boxAt(from.x + from.width / 2, from.depth - 1)),
      ArrowDown: () => {
        const next = boxes[boxes.indexOf(from) + 1];
        if (next && next.depth > from.depth) select(next);
      },
      ArrowLeft: () => select(row[row.indexOf(from) - 1]),
      ArrowRight: () => select(row[row.indexOf(from) + 1]),
      Enter: () => setFocus(() => from.node),
      Escape: () => setFocus(undefined),
    };
    if (event.key in actions) event.preventDefault();
    actions[event.key]?.();
  };

  return (
    <div class="flame-graph">
      <div ref={holder}>
        <canvas
          ref={canvas}
          aria-label={props.label}
          tabIndex={0}
          style={{ width: "100%", height: `${height}px`, cursor: hover ? "pointer" : "default" }}
          onClick={onClick}
          onDblClick={() => setFocus(clicked.current?.node)}
          onKeyDown={onKeyDown}
          onMouseLeave={() => setHover(undefined)}
          onMouseMove={(event) => {
            const box = under(event);
            setHover(box && { node: box.node, x: event.clientX, y: event.clientY });
          }}
        />
      </div>
      <p class="note">
        {focus && focus !== root
          ? "Double-click a row above, or press Escape, to zoom out."
          : "Double-click to zoom in."}
      </p>
      {hover && (
        <Tooltip x={hover.x} y={hover.y}>
          <TipContent tip={props.tipOf(hover.node)} />
        </Tooltip>
      )}
    </div>
  );
}
