/** Which part of a drawing is on screen: a point `p` of it is drawn at `p * scale + (x, y)`. */
import type { Box, Point } from "./layout";

export interface Camera extends Point {
  scale: number;
}

interface Size {
  width: number;
  height: number;
}

const MARGIN_PX = 24;
const SMALLEST = 0.02;
const SMALLEST_LEGIBLE = 0.7;
const LARGEST = 2.5;

export function zoomAt(camera: Camera, { x, y }: Point, factor: number): Camera {
  const scale = Math.min(LARGEST, Math.max(SMALLEST, camera.scale * factor));
  const change = scale / camera.scale;
  return { scale, x: x - (x - camera.x) * change, y: y - (y - camera.y) * change };
}

export function centreOn(box: Box, screen: Size, scale: number): Camera {
  return {
    scale,
    x: screen.width / 2 - (box.x + box.width / 2) * scale,
    y: screen.height / 2 - (box.y + box.height / 2) * scale,
  };
}

export function fit(box: Box, screen: Size): Camera {
  const room = (side: keyof Size) => (screen[side] - 2 * MARGIN_PX) / Math.max(box[side], 1);
  return centreOn(box, screen, Math.max(SMALLEST, Math.min(1, room("width"), room("height"))));
}

/** Everything if that is legible; else `focus`, without empty space where there is more to see. */
export function opening(bounds: Box, focus: Box | undefined, screen: Size): Camera {
  const whole = fit(bounds, screen);
  if (!focus || whole.scale >= SMALLEST_LEGIBLE) return whole;
  const scale = Math.max(SMALLEST_LEGIBLE, Math.min(0.85, fit(focus, screen).scale));
  const [near, middle] = [centreOn(focus, screen, scale), centreOn(bounds, screen, scale)];
  const place = (axis: keyof Point, side: keyof Size) => {
    const slack = Math.max(0, (bounds[side] * scale - screen[side]) / 2 + MARGIN_PX);
    return Math.min(middle[axis] + slack, Math.max(middle[axis] - slack, near[axis]));
  };
  return { scale, x: place("x", "width"), y: place("y", "height") };
}

export function isOnScreen(box: Box, { x, y, scale }: Camera, screen: Size): boolean {
  const [left, top] = [box.x * scale + x, box.y * scale + y];
  const [right, bottom] = [left + box.width * scale, top + box.height * scale];
  return right > 0 && bottom > 0 && left < screen.width && top < screen.height;
}
