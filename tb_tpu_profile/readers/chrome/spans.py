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
    group: Ints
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
    thread = scanned.thread[rows].astype(np.int64)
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
    near, far = (group_numbers(group, form) for group in identify(scanned, rows))
    attempts = _Attempt(near, True), _Attempt(far, True), _Attempt(near, False, True)
    return _pair(scanned, clock, rows, attempts)


def _pair(
    scanned: Scanned, clock: Clock, rows: Ints, attempts: Iterable[_Attempt]
) -> tuple[Ints, Ints]:
    """Each attempt works on the rows that earlier ones left over."""
    opens = ~scanned.has_phase(ENDS)[rows] if len(rows) else np.empty(0, np.bool_)
    time, name = clock.time_ps[rows], _names(scanned, rows)
    end_of = np.full(len(rows), -1, np.int64)
    left = np.ones(len(rows), np.bool_)
    for group, by_name, begins_first in attempts:
        chosen = np.flatnonzero(left)
        ties = (~opens[chosen],) if begins_first else ()
        chosen = chosen[np.lexsort((*ties, time[chosen], group[chosen]))]
        names = name[chosen] if by_name else np.full(len(chosen), -1, np.int32)
        matches = _trace_json.match_ends(group[chosen], opens[chosen].view(np.uint8), names)
        begins, ends = chosen[matches >= 0], chosen[matches[matches >= 0]]
        end_of[begins] = ends
        left[begins] = left[ends] = False
    return rows[end_of >= 0], rows[end_of[end_of >= 0]]


def _names(scanned: Scanned, rows: Rows) -> Codes:
    """-1 for a missing or empty name."""
    names = scanned.label("name", rows)
    if len(rows):
        names[names == scanned.strings.index("").as_py()] = -1
    return names
