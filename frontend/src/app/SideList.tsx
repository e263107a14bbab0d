import { effect } from "@preact/signals";
import { ViewLink } from "../widgets";
import type { UrlState } from "./hash";
import { param, urlState } from "./state";
import { viewEntries } from "./views";

// A heading stands above the view that starts its group.
const HEADINGS: Record<string, string> = {
  "op-profile": "Compute",
  "memory-viewer": "Memory",
  graph: "More",
};

/** Where each view of each run was left, so that coming back finds the same zoom and selection. */
const leftAt = new Map<string, UrlState>();
effect(() => {
  const { run, hosts, baseline, view, ...own } = urlState.value;
  leftAt.set(`${view} ${run}`, own);
});

export function SideList({ current, busy }: { current: string; busy: boolean }) {
  const run = param("run");
  return (
    <nav class="side-list" aria-label="Views" aria-busy={busy}>
      {viewEntries.value.map(({ name, title, unavailable }) => (
        <div key={name}>
          {HEADINGS[name] && <div class="side-heading">{HEADINGS[name]}</div>}
          <ViewLink
            to={{ ...(name === current ? {} : leftAt.get(`${name} ${run}`)), view: name }}
            class={unavailable ? "dimmed" : ""}
            title={unavailable ?? undefined}
            aria-current={name === current ? "page" : undefined}
          >
            {title}
          </ViewLink>
        </div>
      ))}
    </nav>
  );
}
