/** TensorBoard's page around our frame: its address, its theme and its reload button. */
import { signal } from "@preact/signals";

function reachableParent(): Window {
  try {
    return window.parent.document ? window.parent : window;
  } catch {
    return window; // embedded by a page of another origin
  }
}

/** The window whose address holds our state. */
export const outer: Window = reachableParent();

/** Reading `dark.value` in a component or an effect redraws it when the theme changes. */
export const dark = signal(false);

/** Goes up by one whenever everything should be asked for again. */
export const reloads = signal(0);

export function reload(): void {
  reloads.value++;
}

export function followTensorBoard(): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const update = () => {
    const isDark =
      outer === window ? system.matches : outer.document.body.classList.contains("dark-mode");
    // First, so that whatever redraws finds the new CSS variables.
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    dark.value = isDark;
  };
  update();
  if (outer === window) {
    system.addEventListener("change", update);
    return;
  }
  new MutationObserver(update).observe(outer.document.body, { attributeFilter: ["class"] });
  // TensorBoard's reload button calls this property of the current tab's element.
  if (window.frameElement) Object.assign(window.frameElement, { reload });
}
