/** How one node or cluster is drawn. Events find them by `data-id`, so they have no handlers. */
import { inkOn } from "../widgets";
import {
  type Box,
  charactersIn,
  type GraphCluster,
  type GraphNode,
  LINE_PX,
  shorten,
  toggleWidth,
} from "./layout";

function Toggle({ node, right }: { node: GraphNode; right: number }) {
  if (!node.toggle) return null;
  const width = toggleWidth(node) - 4;
  return (
    <g class="graph-toggle" transform={`translate(${right - width - 5},5)`} data-toggle>
      <rect width={width} height={16} rx={4} />
      <text x={width / 2} y={12}>
        {node.toggle}
      </text>
    </g>
  );
}

interface ShapeProps<T> {
  node: T;
  box: Box;
  selected: boolean;
}

function asButton({ node, box, selected }: ShapeProps<GraphNode>) {
  return {
    transform: `translate(${box.x},${box.y})`,
    role: "button",
    tabindex: 0,
    "aria-pressed": selected,
    "data-id": node.id,
  } as const;
}

export function NodeShape(props: ShapeProps<GraphNode>) {
  const { node, box } = props;
  const ink = { fill: node.color && inkOn(node.color) };
  return (
    <g class="graph-node" {...asButton(props)}>
      <title>{[node.title, ...(node.lines ?? []), node.toggle].join("\n").trim()}</title>
      <rect width={box.width} height={box.height} rx={6} style={{ fill: node.color }} />
      {node.stripe && <path d={`M6,7V${box.height - 7}`} stroke={node.stripe} />}
      <text class="graph-title" x={14} y={18} style={ink}>
        {shorten(node.title)}
      </text>
      {node.lines?.map((line, i) => (
        <text key={i} class="graph-line" x={14} y={18 + (i + 1) * LINE_PX} style={ink}>
          {shorten(line)}
        </text>
      ))}
      <Toggle node={node} right={box.width} />
    </g>
  );
}

export function ClusterShape(props: ShapeProps<GraphCluster>) {
  const { node, box } = props;
  const heading = [node.title, ...(node.lines ?? [])].join(" · ");
  return (
    <g class="graph-cluster" {...asButton(props)}>
      <title>{heading}</title>
      <rect width={box.width} height={box.height} rx={8} style={{ fill: node.color }} />
      <text class="graph-title" x={8} y={17}>
        {shorten(heading, charactersIn(box.width - toggleWidth(node) - 14))}
      </text>
      <Toggle node={node} right={box.width} />
    </g>
  );
}
