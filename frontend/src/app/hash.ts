/** Our state as part of TensorBoard's hash: `#tpu_profile&p.tpu_profile.view=ops&...`. */

export type UrlState = Readonly<Record<string, string>>;

const PLUGIN = "tpu_profile";
const PREFIX = `p.${PLUGIN}.`;
const VERSION = 1;

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a stray percent sign in a link that was typed or cut short
  }
}

/** `tooNew` marks a link from a later release, whose keys may mean something else. */
export function parseHash(hash: string): { state: UrlState; tooNew: boolean } {
  const pairs = hash
    .replace(/^#/, "")
    .split("&")
    .filter((item) => item.startsWith(PREFIX) && item.includes("="))
    .map((item) => {
      const at = item.indexOf("=");
      return [decode(item.slice(PREFIX.length, at)), decode(item.slice(at + 1))] as const;
    });
  const { v, ...state } = Object.fromEntries(pairs);
  return { state, tooNew: Number(v) > VERSION };
}

/** `hash` with our keys replaced. The current tab's name and other plugins' keys stay. */
export function writeHash(hash: string, state: UrlState): string {
  const others = hash
    .replace(/^#/, "")
    .split("&")
    .filter((item) => item && !item.startsWith(PREFIX));
  if (!others[0] || others[0].includes("=")) others.unshift(PLUGIN);
  const ours = Object.entries({ v: String(VERSION), ...state }).map(
    ([key, value]) => `${PREFIX}${encodeURIComponent(key)}=${encodeURIComponent(value)}`,
  );
  return `#${[...others, ...ours].join("&")}`;
}
