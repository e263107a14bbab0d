import { useLayoutEffect, useState } from "preact/hooks";
import { useView } from "../api";
import { param } from "../app/state";
import { Button, Loaded } from "../widgets";
import { followAddress } from "./address";
import { Controls } from "./Controls";
import { Dialogs } from "./Dialogs";
import { Drawer } from "./Drawer";
import { followKeyboard } from "./keyboard";
import { Model } from "./model";
import { Strip } from "./Strip";
import { Tracks } from "./Tracks";
import type { Layout } from "./types";
import "./timeline.css";

// Derived rows take about twice the memory of the events, so a huge run gets them on request.
const DERIVE_UNASKED_EVENTS = 10_000_000;

/** Asks for more tracks than the first screen has: derived rows, and the hosts that were opened. */
function MoreTracks({ model, first }: { model: Model; first: Layout }) {
  const [asked, setAsked] = useState(false);
  const expand = model.expand.value;
  const shown = first.hosts.filter((host) => host.shown);
  const isHuge = shown.reduce((sum, host) => sum + host.event_count, 0) > DERIVE_UNASKED_EVENTS;
  const derived = first.derived || (model.loader.ready.value && (asked || !isHuge));
  const wanted = derived !== first.derived || expand !== "";
  const more = useView<Layout>(wanted ? "timeline/layout" : null, { derived, expand });
  const layout = more.data ?? (wanted ? undefined : first);
  useLayoutEffect(() => {
    if (layout && layout !== model.stage.layout.peek()) model.replaceLayout(layout);
  }, [model, layout]);

  if (more.error) return <span class="note timeline-error">{more.error}</span>;
  if (more.loading) {
    return (
      <span class="note" aria-busy="true">
        Adding tracks…
      </span>
    );
  }
  return isHuge && !derived ? (
    <Button onClick={() => setAsked(true)}>Add derived rows</Button>
  ) : null;
}

function Opened({ layout }: { layout: Layout }) {
  const [model] = useState(() => new Model(layout));
  useLayoutEffect(() => {
    const stops = [followAddress(model), followKeyboard(model), () => model.dispose()];
    return () => {
      for (const stop of stops) stop();
    };
  }, [model]);
  return (
    <div class="timeline">
      <Controls model={model} />
      <Strip model={model} />
      <Tracks model={model} />
      <Drawer model={model}>
        <MoreTracks model={model} first={layout} />
      </Drawer>
      <Dialogs model={model} />
    </div>
  );
}

function OfHosts() {
  const first = useView<Layout>("timeline/layout");
  // Files that changed under a reload make every loaded slice and id stale.
  const identity = ({ event_count, start_ps, end_ps }: Layout) =>
    [event_count, start_ps, end_ps].join();
  return (
    <Loaded resource={first}>
      {(layout) => <Opened key={identity(layout)} layout={layout} />}
    </Loaded>
  );
}

export function Timeline() {
  return <OfHosts key={[param("hosts"), param("shift")].join()} />;
}
