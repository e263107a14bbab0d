"""Gives every slice a duration, pairing begins with ends where the file has those."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tb_tpu_profile.model.columns import Ints, Mask, Rows
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.native import _trace_json
from tb_tpu_profile.readers.chrome.clock import LONGEST_PS, Clock
from tb_tpu_profile.readers.chrome.identity import identify
from tb_tpu_profile.readers.chrome.scanning import Codes, Scanned
from tb_tpu_profile.readers.drafts import group_numbers

INSTANTS = "iIR"
ASYNC_SLICES = "bSnTp"
SLICES = "XB" + INSTANTS + ASYNC_SLICES
ENDS = "EeF"


class Spans(NamedTuple):
    """All in scanned rows."""

    kept: Mask  # the rows that become events
    duration_ps: Ints
    begins: Ints  # ascending
    ends: Ints  # of each begin


class _Attempt(NamedTuple):
    group: Codes  # of each scanned row
    by_name: bool
    begins_first: bool = False  # at equal times; otherwise the file's order holds


def find_spans(scanned: Scanned, clock: Clock, notices: list[Notice]) -> Spans:
    """Takes over `scanned.duration_ps`."""
    duration = scanned.duration_ps
    complete = scanned.has_phase("X") & clock.usable
    if unknown := np.count_nonzero(complete & ((duration < 0) | (duration > LONGEST_PS))):
        message = (
            'Slices whose "dur" is missing, negative or impossibly long are shown as instants.'
        )
        notices.append(Notice("no-duration", message, int(unknown)))
    duration[~complete | (duration < 0) | (duration > LONGEST_PS)] = 0

    opening = scanned.has_phase("BbS") & clock.usable
    closing = scanned.has_phase(ENDS) & clock.usable
    pairs = [_pair_on_threads(scanned, clock), _pair_async(scanned, clock)]
    begins, ends = (np.concatenate(side) for side in zip(*pairs, strict=True))
    duration[begins] = clock.time_ps[ends] - clock.time_ps[begins]
    opening[begins] = closing[ends] = False
    if unclosed := np.count_nonzero(opening):
        last = (clock.time_ps + duration).max(where=clock.usable, initial=0)
        duration[opening] = last - clock.time_ps[opening]
        message = "Slices that begin but never end are drawn to the end of the trace."
        notices.append(Notice("unclosed-slice", message, int(unclosed)))
    if unmatched := np.count_nonzero(closing):
        message = "Ends of slices that never began were skipped."
        notices.append(Notice("unmatched-end", message, int(unmatched)))
    order = np.argsort(begins, kind="stable")
    return Spans(scanned.has_phase(SLICES) & clock.usable, duration, begins[order], ends[order])


def _pair_on_threads(scanned: Scanned, clock: Clock) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(scanned.has_phase("BE") & clock.usable)
    thread = scanned.thread
    # Names come first, so that one stray end does not shorten every slice around it.
    attempts = _Attempt(thread, True), _Attempt(thread, False), _Attempt(thread, False, True)
    return _pair(scanned, clock, rows, attempts)


def _pair_async(scanned: Scanned, clock: Clock) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(scanned.has_phase("beSF") & clock.usable)
    if not len(rows):
        return rows, rows
    # In the old form the name is part of the identity.
    old = scanned.has_phase("SF")[rows]
    form = np.where(old, scanned.label("name", rows).astype(np.int64) + 1, -1)
    near, far = np.zeros((2, len(scanned.phase)), np.int32)
    near[rows], far[rows] = (group_numbers(group, form) for group in identify(scanned, rows))
    attempts = _Attempt(near, True), _Attempt(far, True), _Attempt(near, False, True)
    return _pair(scanned, clock, rows, attempts)


def _pair(
    scanned: Scanned, clock: Clock, rows: Ints, attempts: Iterable[_Attempt]
) -> tuple[Ints, Ints]:
    """Each attempt works on the rows that earlier ones left over."""
    begins, ends = [rows[:0]], [rows[:0]]
    for group_of, by_name, begins_first in attempts:
        if not len(rows):
            break
        closes = scanned.has_phase(ENDS)
        if begins_first:
            rows = rows[np.argsort(closes[rows], kind="stable")]
        rows = rows[np.argsort(clock.time_ps[rows], kind="stable")]
        names = _names(scanned, rows) if by_name else np.full(len(rows), -1, np.int32)
        matches = _trace_json.match_ends(group_of[rows], (~closes[rows]).view(np.uint8), names)
        matched = matches >= 0
        partners = matches[matched]
        begins.append(rows[matched])
        ends.append(rows[partners])
        matched[partners] = True
        rows = rows[~matched]
    return np.concatenate(begins), np.concatenate(ends)


def _names(scanned: Scanned, rows: Rows) -> Codes:
    """-1 for a missing or empty name."""
    names = scanned.label("name", rows)
    if len(scanned.strings):
        names[names == scanned.strings.index("").as_py()] = -1
    return names
