/** The colours of slices, as whole pixels for an `ImageData`. */
import { categoryColor, HUES, inkOn, mix, type Theme } from "../widgets/colors";
import { HUE_COUNT, SHADES } from "./unpack";

// Softer than the categories' colours, so that device ops stand out from what surrounds them.
const NAME_HUES = [...Object.values(HUES), "#7fae5a"];
const FADED = 0.78;
const MOST_IDLE_FADE = 0.6;

export interface Paints {
  /** By a slice's `paint`. */
  pixels: Uint32Array;
  /** For slices that do not match the search, or that stand in while better ones load. */
  faded: Uint32Array;
}

const bytes = new Uint8Array(4);
const word = new Uint32Array(bytes.buffer);

export class Palette {
  private readonly known = new Map<string, Paints>();
  private readonly byIdentity = new WeakMap<readonly string[], Paints>();
  private readonly inks = new Map<number, string>();

  constructor(readonly theme: Theme) {}

  paints(categories: readonly string[]): Paints {
    let paints = this.byIdentity.get(categories);
    if (paints) return paints;
    const key = JSON.stringify(categories);
    paints = this.known.get(key) ?? this.mixPaints(categories);
    this.known.set(key, paints);
    this.byIdentity.set(categories, paints);
    return paints;
  }

  /** The colour of text on a slice of this pixel. */
  ink(pixel: number): string {
    return this.inks.get(pixel) ?? this.theme.text;
  }

  private mixPaints(categories: readonly string[]): Paints {
    const { surface, dark, muted } = this.theme;
    const soft = NAME_HUES.slice(0, HUE_COUNT).map((hue) => mix(hue, surface, dark ? 0.42 : 0.38));
    const shades = [...soft, ...categories.map(categoryColor)].flatMap((color) =>
      Array.from({ length: SHADES }, (_, shade) =>
        mix(color, surface, MOST_IDLE_FADE * (1 - shade / (SHADES - 1))),
      ),
    );
    return {
      pixels: Uint32Array.from(shades, (color) => this.pixel(color, inkOn(color))),
      faded: Uint32Array.from(shades, (color) => this.pixel(mix(color, surface, FADED), muted)),
    };
  }

  private pixel(color: string, ink: string): number {
    bytes.set([...[1, 3, 5].map((at) => Number.parseInt(color.slice(at, at + 2), 16)), 255]);
    this.inks.set(word[0] as number, ink);
    return word[0] as number;
  }
}
