"""Turns flow events into arrows between slices."""

import numpy as np

from tb_tpu_profile.model.columns import Ints, Mask, Rows
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.readers.chrome.clock import Clock
from tb_tpu_profile.readers.chrome.identity import identify
from tb_tpu_profile.readers.chrome.scanning import Scanned
from tb_tpu_profile.readers.chrome.spans import ASYNC_SLICES, Spans
from tb_tpu_profile.readers.drafts import group_numbers
from tb_tpu_profile.readers.enclosing import Slices
from tb_tpu_profile.readers.texts import matching

FLOW_PHASES = "stf"


def find_flows(
    scanned: Scanned, clock: Clock, spans: Spans, targets: Mask, notices: list[Notice]
) -> tuple[Ints, Ints]:
    """The scanned rows at which each arrow starts and ends. `targets` marks eligible kinds."""
    arrows = (
        _from_events(scanned, clock, spans, targets, notices),
        _from_slices(scanned, clock, spans),
    )
    sources, ends = (np.concatenate(side) for side in zip(*arrows, strict=True))
    return sources, ends


def _from_events(
    scanned: Scanned, clock: Clock, spans: Spans, targets: Mask, notices: list[Notice]
) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(scanned.has_phase(FLOW_PHASES) & clock.usable)
    if not len(rows):
        return rows, rows
    time, phase = clock.time_ps[rows], scanned.phase[rows]
    starts, finishes = phase == ord("s"), phase == ord("f")
    eligible = np.flatnonzero(spans.kept & ~scanned.has_phase(ASYNC_SLICES) & targets[scanned.kind])
    slices = Slices(scanned.thread[eligible], clock.time_ps[eligible], spans.duration_ps[eligible])
    enclosing, following = slices.around(scanned.thread[rows], time)
    to_next = finishes & ~matching(scanned.label_text("bp", rows), "^e$")
    bound = np.append(eligible, -1)[np.where(to_next, following, enclosing)]

    flow = group_numbers(identify(scanned, rows).anywhere, scanned.label("name", rows))
    # Clock skew can put a finish before its start, so time only orders an id that is reused.
    reused = (np.bincount(flow, starts) > 1)[flow]
    stage = finishes.astype(np.int8) - starts
    order = np.lexsort((time, stage, time * reused, flow))
    before, after = order[:-1], order[1:]
    linked = (flow[before] == flow[after]) & ~finishes[before] & ~starts[after]
    linked &= (bound[before] >= 0) & (bound[after] >= 0)
    before, after = before[linked], after[linked]
    if unused := len(rows) - len(np.union1d(before, after)):
        message = "Flow events that lack their other end, or a slice to attach to, have no arrow."
        notices.append(Notice("unmatched-flow", message, unused))
    return bound[before], bound[after]


def _from_slices(scanned: Scanned, clock: Clock, spans: Spans) -> tuple[Ints, Ints]:
    """The newer form: each slice with flow_in follows the latest with flow_out and its bind_id."""
    if "bind_id" not in scanned.references:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    rows, flow = scanned.references["bind_id"]
    rows, flow = rows[spans.kept[rows]].astype(np.int64), flow[spans.kept[rows]]
    enters, leaves = _is_set(scanned, "flow_in", rows), _is_set(scanned, "flow_out", rows)
    order = np.lexsort((enters, clock.time_ps[rows], flow))
    rows, flow, enters, leaves = rows[order], flow[order], enters[order], leaves[order]
    latest = np.maximum.accumulate(np.where(leaves, np.arange(len(rows)), -1))
    source = np.append(-1, latest)[:-1]
    linked = enters & (source >= 0) & (flow[source] == flow)
    return rows[source[linked]], rows[linked]


def _is_set(scanned: Scanned, key: str, rows: Rows) -> Mask:
    return matching(scanned.label_text(key, rows), "^(true|1)$")
