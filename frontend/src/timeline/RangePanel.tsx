/** Totals by name for the selected range. */
import { useView } from "../api";
import {
  Button,
  type Column,
  counted,
  formatCount,
  formatTime,
  Loaded,
  Table,
  useDebounced,
} from "../widgets";
import type { Model, Range } from "./model";
import { listKeys, tracksBetween } from "./rows";
import { lengthOf } from "./span";
import type { NameTotal, Totals } from "./types";

const DRAGGING_MS = 80;

const COLUMNS: Column<NameTotal>[] = [
  { key: "name", title: "Name", grow: 1 },
  {
    key: "self_ps",
    title: "Self time",
    format: "time",
    bar: true,
    help: "Less the events inside it",
  },
  {
    key: "total_ps",
    title: "Total time",
    format: "time",
    help: "Only time inside the range counts",
  },
  { key: "mean_ps", title: "Mean", format: "time", value: (row) => row.total_ps / row.occurrences },
  { key: "occurrences", title: "Count", format: "count" },
];

/** Derived rows redraw other events, so they count only when they are all that is selected. */
function countedTracks(model: Model, range: Range): { keys?: string; about: string } {
  const isPartial = model.stage.layout.value.hosts.some((host) => !host.shown);
  if (!range.rows)
    return { about: `all recorded tracks${isPartial ? " of the loaded hosts" : ""}` };
  const swept = tracksBetween(model.stage.rows.value, ...range.rows);
  const events = swept.filter((track) => track.role !== "counter");
  const recorded = events.filter((track) => !track.derived && track.role !== "producer-derived");
  const tracks = recorded.length ? recorded : events;
  const others = tracks.length < events.length ? " (derived rows left out)" : "";
  return {
    keys: listKeys(tracks.map(({ key }) => key)),
    about: counted(tracks.length, "track") + others,
  };
}

export function RangePanel({ model, range: live }: { model: Model; range: Range }) {
  const range = useDebounced(live, DRAGGING_MS);
  const { keys, about } = countedTracks(model, range);
  const totals = useView<Totals>(keys === "" ? null : "timeline/totals", {
    start_ps: Math.round(range.start),
    end_ps: Math.round(range.start) + Math.max(Math.round(lengthOf(range)), 1),
    tracks: keys,
    expand: model.expand.value,
  });
  if (keys === "") return <p class="note timeline-hint">This range covers no track of events.</p>;
  return (
    <Loaded resource={totals}>
      {({ names, name_count, event_count, self_ps }) => (
        <Table
          label="Totals by name"
          rows={names}
          columns={COLUMNS}
          sort={{ key: "self_ps", descending: true }}
          empty="No event lies in this range."
          rowKey={(row) => row.name}
          selected={model.query.value.search}
          onSelect={({ name }) =>
            model.setQuery(name === model.query.value.search ? {} : { search: name })
          }
          toolbar={
            <>
              <span class="note" aria-busy={range !== live}>
                {counted(event_count, "event")} on {about}, {formatTime(self_ps)} of self time
                {names.length < name_count &&
                  `; the top ${formatCount(names.length)} of ${counted(name_count, "name")}`}
              </span>
              <Button onClick={() => model.stage.fit(live)}>Zoom to range</Button>
            </>
          }
        />
      )}
    </Loaded>
  );
}
