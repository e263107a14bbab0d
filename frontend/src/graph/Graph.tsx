import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Button, useSize } from "../widgets";
import { type Camera, centreOn, fit, isOnScreen, opening, zoomAt } from "./camera";
import { type GraphCluster, type GraphEdge, type GraphNode, layOut, type Point } from "./layout";
import { ClusterShape, NodeShape } from "./shapes";
import "./graph.css";

export interface GraphProps {
  label: string;
  /** Laid out again when one of these is a new array, so build them with `useMemo`. */
  nodes: readonly GraphNode[];
  edges: readonly GraphEdge[];
  /** Outer clusters before inner ones. */
  clusters?: readonly GraphCluster[];
  selected?: string | null;
  /** The node to start at when the whole graph is too large to read. */
  focus?: string | null;
  /** A click, or Space. */
  onSelect?: (id: string) => void;
  /** A double click, or Enter. */
  onOpen?: (id: string) => void;
  /** A click on the node's `toggle`, or X. */
  onToggle?: (id: string) => void;
}

const DRAG_FROM_PX = 4;
const KEY_STEP_PX = 80;
const ZOOM_STEP = 1.3;
const PANS: Record<string, Point> = {
  ArrowLeft: { x: 1, y: 0 },
  ArrowRight: { x: -1, y: 0 },
  ArrowUp: { x: 0, y: 1 },
  ArrowDown: { x: 0, y: -1 },
};

function idAt({ target }: Event): string | undefined {
  return (target as Element).closest<SVGElement>("[data-id]")?.dataset.id;
}

/** A directed graph of up to a few hundred nodes, which fills its parent. */
export function Graph(props: GraphProps) {
  const { nodes, edges, clusters, selected, focus } = props;
  const frame = useRef<HTMLDivElement>(null);
  const size = useSize(frame);
  const layout = useMemo(() => layOut(nodes, edges, clusters), [nodes, edges, clusters]);
  const [camera, setCamera] = useState<Camera>({ x: 0, y: 0, scale: 1 });
  const drag = useRef<{ from: Point; camera: Camera; moved: boolean } | null>(null);

  const measured = size.width > 0 && size.height > 0;
  const reveal = (id: string | null | undefined) => {
    const box = layout.boxes.get(id ?? "");
    if (!box || !measured) return;
    setCamera((now) => (isOnScreen(box, now, size) ? now : centreOn(box, size, now.scale)));
  };
  // Not on a change of colours alone, which must leave the picture where the user put it.
  const shape = useMemo(() => JSON.stringify([...layout.boxes]), [layout]);
  useLayoutEffect(() => {
    if (measured) setCamera(opening(layout.bounds, layout.boxes.get(focus ?? ""), size));
  }, [shape, focus, measured]);
  useLayoutEffect(() => reveal(selected), [selected]);

  const zoom = (factor: number, at: Point = { x: size.width / 2, y: size.height / 2 }) =>
    setCamera((now) => zoomAt(now, at, factor));
  const pan = (x: number, y: number) =>
    setCamera((now) => ({ ...now, x: now.x + x, y: now.y + y }));

  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    if (!event.ctrlKey && !event.metaKey) return pan(-event.deltaX, -event.deltaY);
    const { left, top } = (event.currentTarget as Element).getBoundingClientRect();
    const steps = Math.max(-1, Math.min(1, -event.deltaY / 40));
    zoom(ZOOM_STEP ** steps, { x: event.clientX - left, y: event.clientY - top });
  };
  const onPointerMove = (event: PointerEvent) => {
    const held = drag.current;
    if (!held || !event.buttons) return;
    const [x, y] = [event.clientX - held.from.x, event.clientY - held.from.y];
    if (!held.moved && Math.hypot(x, y) < DRAG_FROM_PX) return;
    held.moved = true;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    setCamera({ ...held.camera, x: held.camera.x + x, y: held.camera.y + y });
  };
  const isToggle = ({ target }: Event) => (target as Element).closest("[data-toggle]");
  const onClick = (event: MouseEvent) => {
    const id = idAt(event);
    if (id === undefined || drag.current?.moved) return;
    (isToggle(event) ? props.onToggle : props.onSelect)?.(id);
  };
  const onDblClick = (event: MouseEvent) => {
    const id = idAt(event);
    if (id !== undefined && !isToggle(event)) props.onOpen?.(id);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [id, step] = [idAt(event), PANS[event.key]];
    const { onSelect, onOpen = onSelect, onToggle } = props;
    const onNode = { " ": onSelect, Enter: onOpen, x: onToggle }[event.key];
    if (step) pan(step.x * KEY_STEP_PX, step.y * KEY_STEP_PX);
    else if (["+", "=", "w"].includes(event.key)) zoom(ZOOM_STEP);
    else if (["-", "s"].includes(event.key)) zoom(1 / ZOOM_STEP);
    else if (event.key === "0") setCamera(fit(layout.bounds, size));
    else if (onNode && id !== undefined) onNode(id);
    else return;
    event.preventDefault();
  };

  const drawing = useMemo(() => {
    const drawn = (Shape: typeof NodeShape) => (node: GraphNode) => {
      const box = layout.boxes.get(node.id);
      return box && <Shape key={node.id} node={node} box={box} selected={node.id === selected} />;
    };
    return (
      <>
        {clusters?.map(drawn(ClusterShape))}
        {layout.edges.map(({ source, target, path }, i) => {
          const near = source === selected || target === selected;
          return <path key={i} class={near ? "graph-edge near" : "graph-edge"} d={path} />;
        })}
        {nodes.map(drawn(NodeShape))}
      </>
    );
  }, [layout, selected]);

  return (
    <div class="graph" ref={frame}>
      <svg
        role="group"
        aria-label={props.label}
        tabindex={0}
        onWheel={onWheel}
        onPointerDown={({ clientX: x, clientY: y }) => {
          drag.current = { from: { x, y }, camera, moved: false };
        }}
        onPointerMove={onPointerMove}
        onClick={onClick}
        onDblClick={onDblClick}
        onKeyDown={onKeyDown}
        onFocusIn={(event) => reveal(idAt(event))}
      >
        <marker
          id="graph-arrow"
          viewBox="0 0 8 8"
          refX="8"
          refY="4"
          markerUnits="userSpaceOnUse"
          markerWidth="7"
          markerHeight="7"
          orient="auto"
        >
          <path d="M0,0L8,4L0,8z" />
        </marker>
        <g transform={`translate(${camera.x},${camera.y}) scale(${camera.scale})`}>{drawing}</g>
      </svg>
      <div class="graph-zoom">
        <Button
          icon="plus"
          title="Zoom in (+, or Ctrl and the wheel)"
          onClick={() => zoom(ZOOM_STEP)}
        />
        <Button icon="minus" title="Zoom out (-)" onClick={() => zoom(1 / ZOOM_STEP)} />
        <Button title="Show everything (0)" onClick={() => setCamera(fit(layout.bounds, size))}>
          Fit
        </Button>
      </div>
    </div>
  );
}
