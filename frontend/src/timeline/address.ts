/** Keeps the timeline's state and the page's address in step, so that a link restores the view. */
import { batch, computed, effect, untracked } from "@preact/signals";
import type { UrlState } from "../app/hash";
import { setParams, urlState, withoutBlanks } from "../app/state";
import type { Mark, Model, Range } from "./model";
import { rowsWithin } from "./rows";
import { covers, type Span } from "./span";

const KEYS = [
  ...["start_ps", "end_ps", "event", "range", "marks", "search", "module", "op"],
  ...["track", "pinned", "toggled", "filter", "flows", "expand"],
];
const WRITE_DELAY_MS = 120;

const list = (text: string | undefined) => (text ? text.split(",") : []);
const ours = (state: UrlState) => JSON.stringify(KEYS.map((key) => state[key]));
const writeSpan = ({ start, end }: Span) => `${Math.round(start)}_${Math.round(end)}`;

function readSpan(start: string | undefined, end: string | undefined): Span | null {
  const span = { start: Number(start), end: Number(end) };
  return Number.isFinite(span.start + span.end) && span.start <= span.end ? span : null;
}

export function writeRange(range: Range): string {
  return [writeSpan(range), ...(range.rows ?? [])].join("_");
}

export function readRange(text = ""): Range | null {
  const [start, end, from, to] = text.split("_");
  const span = readSpan(start, end);
  return span && (from && to ? { ...span, rows: [from, to] } : span);
}

function stateOf(model: Model): UrlState {
  const { stage } = model;
  const [view, scrolled, range] = [stage.view.value, stage.scrollTop.value, model.range.value];
  const { pinned, toggled, filter } = stage.arrangement.value;
  const isWhole = covers(view, stage.run.value);
  const [top] = rowsWithin(stage.rows.value.scrolling, scrolled, scrolled + 1);
  const lasting = model.marks.value.filter((mark) => mark.lasting);
  return withoutBlanks({
    start_ps: isWhole ? null : Math.round(view.start),
    end_ps: isWhole ? null : Math.round(view.end),
    event: model.selectedId.value,
    range: range && writeRange(range),
    marks: lasting.map(writeSpan).join(),
    ...model.query.value,
    track: scrolled && top ? `${top.key}_${Math.round(scrolled - top.top)}` : null,
    pinned: pinned.join(),
    toggled: [...toggled].join(),
    filter,
    expand: model.expand.value,
    flows: model.allFlows.value ? 1 : null,
  });
}

function restore(model: Model, state: UrlState): void {
  const { stage } = model;
  const view = readSpan(state.start_ps, state.end_ps);
  const range = readRange(state.range);
  batch(() => {
    model.clear();
    stage.show(view);
    stage.rearrange({
      pinned: [...new Set(list(state.pinned))],
      toggled: new Set(list(state.toggled)),
      filter: state.filter ?? "",
    });
    const [key = "", offset] = (state.track ?? "").split("_");
    stage.scrollToRow(key, Number(offset) || 0);
    model.marks.value = list(state.marks).flatMap((text): Mark[] => {
      const span = readRange(text);
      return span ? [{ ...span, lasting: true }] : [];
    });
    model.allFlows.value = Boolean(state.flows);
    model.expand.value = state.expand ?? "";
    model.range.value = range;
    model.drawerOpen.value = Boolean(range || state.event);
  });

  const { search, module, op, event } = state;
  const query = search ? { search } : op ? { module, op } : {};
  model.setQuery(query, event || range || (view && search) ? "no" : "zoom");
  if (!event) return;
  void model.selectId(Number(event), view ? "no" : "zoom").then(() => {
    const spot = model.selected.value;
    if (spot) model.revealTrackOf(spot);
    if (model.query.value === query) model.setQuery(query);
  });
}

/** Returns a function that stops it. */
export function followAddress(model: Model): () => void {
  const { view, run, hosts } = urlState.peek();
  const isHere = (state: UrlState) =>
    state.view === view && state.run === run && state.hosts === hosts;
  const state = computed(() => stateOf(model));
  let agreed: string | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;

  const write = () => {
    timer = undefined;
    if (!isHere(urlState.peek())) return;
    agreed = ours(state.value);
    setParams(Object.fromEntries(KEYS.map((key) => [key, state.value[key]])));
  };
  const stopReading = effect(() => {
    const now = urlState.value;
    if (!isHere(now) || ours(now) === agreed) return;
    agreed = ours(now);
    untracked(() => restore(model, now));
  });
  const stopWriting = state.subscribe(() => {
    timer ??= setTimeout(write, WRITE_DELAY_MS);
  });
  return () => {
    stopReading();
    stopWriting();
    clearTimeout(timer);
  };
}
