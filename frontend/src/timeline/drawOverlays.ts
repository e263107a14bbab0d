/** What lies over the slices: the axis, the selection, marks and flow arrows. */
import { HUES, inkOn, type Theme } from "../widgets/colors";
import { formatTime } from "../widgets/format";
import { type Context, clipped, snap } from "./canvas";
import type { Model, Range } from "./model";
import { AXIS_HEIGHT, type Row } from "./rows";
import { clamp, lengthOf, overlaps, type Span, spanOf } from "./span";
import type { Stage } from "./stage";
import { type Axis, formatInstant } from "./ticks";
import type { Arrow, Spot } from "./types";

// Coordinates far off the canvas lose precision, so they are cut to this margin.
const OFF_SCREEN = 2000;

function edgesOf(stage: Stage, span: Span): [number, number] {
  const x = (time: number) =>
    snap(clamp(stage.x(time), -OFF_SCREEN, stage.size.value.width + OFF_SCREEN));
  return [x(span.start), x(span.end)];
}

export function drawAxis(context: Context, stage: Stage, axis: Axis, theme: Theme): void {
  for (const { time, label } of axis.ticks) {
    const x = snap(stage.x(time));
    context.fillStyle = theme.border;
    context.fillRect(x, 6, 1, AXIS_HEIGHT - 6);
    context.fillStyle = theme.muted;
    context.fillText(label, x + 5, 17);
  }
  context.fillStyle = theme.border;
  for (const y of [AXIS_HEIGHT, stage.fold.value]) {
    context.fillRect(0, y - 1, stage.size.value.width, 1);
  }
}

/** Text on a coloured tab in the axis, as near to `x` as fits. */
function drawTab(context: Context, stage: Stage, text: string, x: number, color: string): void {
  const width = context.measureText(text).width + 10;
  const left = snap(clamp(x - width / 2, 0, stage.size.value.width - width));
  context.fillStyle = color;
  context.beginPath();
  context.roundRect(left, 4, width, 17, 3);
  context.fill();
  context.fillStyle = inkOn(color);
  context.fillText(text, left + 5, 16.5);
}

/** A bar along the axis with its length, and a line down each edge. */
function drawMeasure(context: Context, stage: Stage, span: Span, color: string): void {
  if (!overlaps(span, stage.view.value)) return;
  const { width, height } = stage.size.value;
  const [left, right] = edgesOf(stage, span);
  context.fillStyle = color;
  context.fillRect(left, AXIS_HEIGHT - 4, right - left, 3);
  for (const x of [left, right]) context.fillRect(x, AXIS_HEIGHT - 9, 1, height);
  const middle = (Math.max(left, 0) + Math.min(right, width)) / 2;
  drawTab(context, stage, formatTime(lengthOf(span)), middle, color);
}

function drawRange(context: Context, stage: Stage, range: Range, theme: Theme): void {
  const [left, right] = edgesOf(stage, range);
  const rows = (range.rows ?? []).flatMap((key) => stage.rows.value.byKey.get(key) ?? []);
  const yOf = (row: Row, offset: number) => {
    const pane = stage.paneOf(row);
    return clamp(pane.shift + row.top + offset, pane.top, pane.bottom);
  };
  const top = rows.length ? Math.min(...rows.map((row) => yOf(row, 0))) : AXIS_HEIGHT;
  const bottoms = rows.length ? rows.map((row) => yOf(row, row.height)) : [stage.size.value.height];
  context.fillStyle = theme.accent;
  context.globalAlpha = 0.16;
  context.fillRect(left, top, right - left, Math.max(...bottoms) - top);
  context.globalAlpha = 1;
  drawMeasure(context, stage, range, theme.accent);
}

export function drawOutline(
  context: Context,
  stage: Stage,
  lane: Pick<Spot, "track" | "depth">,
  span: Span,
  lineWidth: number,
  theme: Theme,
): void {
  const place = stage.placeOf(lane.track, lane.depth);
  if (!place) return;
  const [left, right] = edgesOf(stage, span);
  clipped(context, place.pane.top, place.pane.bottom, () => {
    context.strokeStyle = theme.text;
    context.lineWidth = lineWidth;
    const half = lineWidth / 2;
    const [width, height] = [Math.max(right - left - 1, 1), Math.max(place.height - 1, 1)];
    context.strokeRect(left - half, place.y - half, width + lineWidth, height + lineWidth);
  });
}

function drawArrows(context: Context, stage: Stage, arrows: readonly Arrow[], theme: Theme): void {
  const [lines, heads] = [new Path2D(), new Path2D()];
  const yOf = (spot: Spot) => {
    const place = stage.placeOf(spot.track, spot.depth);
    return place && clamp(place.y + place.height / 2, place.pane.top - 8, place.pane.bottom + 8);
  };
  for (const { source, target } of arrows) {
    const [fromY, toY] = [yOf(source), yOf(target)];
    if (fromY === undefined || toY === undefined) continue;
    // Work may begin before the call that launched it returns.
    const leaves = clamp(target.start_ps, source.start_ps, spanOf(source).end);
    const [fromX, toX] = edgesOf(stage, { start: leaves, end: target.start_ps });
    const bend = clamp(Math.abs(toX - fromX) / 2, 24, 120);
    lines.moveTo(fromX, fromY);
    lines.bezierCurveTo(fromX + bend, fromY, toX - bend, toY, toX - 5, toY);
    heads.moveTo(fromX + 2.5, fromY);
    heads.arc(fromX, fromY, 2.5, 0, 2 * Math.PI);
    heads.moveTo(toX, toY);
    heads.lineTo(toX - 7, toY + 4);
    heads.lineTo(toX - 7, toY - 4);
    heads.closePath();
  }
  clipped(context, AXIS_HEIGHT, stage.size.value.height, () => {
    context.strokeStyle = context.fillStyle = theme.text;
    context.lineWidth = 1.25;
    context.stroke(lines);
    context.fill(heads);
  });
}

export function drawOverlays(context: Context, model: Model, theme: Theme): void {
  const { stage } = model;
  const [selected, details, range] = [model.selected.value, model.details.value, model.range.value];
  const pointer = model.pointer.value;
  if (pointer && !range) {
    const time = formatInstant(stage.timeAt(pointer.x), stage.psPerPixel);
    drawTab(context, stage, time, pointer.x, theme.muted);
  }
  for (const mark of model.marks.value) {
    drawMeasure(context, stage, mark, mark.lasting ? HUES.orange : theme.muted);
  }
  if (range) drawRange(context, stage, range, theme);
  context.globalAlpha = 0.4;
  drawArrows(context, stage, model.flowsInView.value, theme);
  context.globalAlpha = 1;
  if (details) drawArrows(context, stage, [...details.incoming, ...details.outgoing], theme);
  if (selected) drawOutline(context, stage, selected, spanOf(selected), 2, theme);
}
