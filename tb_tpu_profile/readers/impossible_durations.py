"""Finding the event whose duration the rest of its track contradicts.

Length alone proves nothing: a collective may wait for seconds, a loop op holds its body, and the
branches of a CUDA graph overlap on one stream.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Rows, to_numpy
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.text import shortened
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.model.units import PS_PER_MS, format_time

_ONE_AT_A_TIME = (Role.STREAM, Role.MODULES)
_TIMES_THE_USUAL = 20
_LEAST_PS = PS_PER_MS
_MOST_SUSPECTS = 256  # for each track, the longest
_MOST_NAMED = 5


class Events(NamedTuple):
    """Of one track, in order."""

    start_ps: Ints
    duration_ps: Ints
    kind: Rows


def mend_durations(
    events: Events, tracks: pa.Table, kinds: pa.Table, notices: list[Notice]
) -> dict[int, int]:
    """Gives such events the usual duration of their kind, or none. Returns those, by row."""
    first, end = to_numpy(tracks["first"]), to_numpy(tracks["end"])
    busy = np.flatnonzero(end > first)
    if not len(busy):
        return {}
    began, last = int(events.start_ps[first[busy]].min()), int(events.start_ps[end[busy] - 1].max())
    horizon = last + max(last - began, _LEAST_PS)  # to end after this is to double the trace
    longest = np.maximum.reduceat(events.duration_ps, first[busy])
    apart = to_numpy(kinds["_a"], unknown=0) != 0
    has_devices = any(device for device in tracks["device"].to_pylist())
    has_marks = kinds["_r"].null_count < len(kinds)
    mended: dict[int, int] = {}
    in_turn = to_numpy(pc.is_in(tracks["role"], pa.array(_ONE_AT_A_TIME)))[busy]
    listed = tracks.take(busy[longest >= np.where(in_turn, _LEAST_PS, horizon - last)]).to_pylist()
    attested = horizon  # or for as long as the host was seen to wait
    for track in sorted(listed, key=lambda track: track["role"] != Role.THREAD):
        rows = slice(track["first"], track["end"])
        own = Events(events.start_ps[rows], events.duration_ps[rows], events.kind[rows])
        if track["role"] == Role.THREAD:
            # Some writers without a device put overlapping spans on one thread.
            found = [row for row in _outliving(own, horizon) if not apart[own.kind[row]]]
            found = [row for row in found if has_devices or (has_marks and _stand_in(own, row))]
            sound = np.setdiff1d(_past(own, horizon), found).astype(np.int64)
            attested = int((own.start_ps[sound] + own.duration_ps[sound]).max(initial=attested))
            mended |= {rows.start + row: 0 for row in found}
        elif track["role"] in (*_ONE_AT_A_TIME, Role.OPS):
            found = list(_overrunning(own, attested, track["role"] in _ONE_AT_A_TIME))
            mended |= {rows.start + row: _stand_in(own, row) for row in found}
    by_length = sorted(mended, key=lambda row: -events.duration_ps[row])
    for row in by_length[:_MOST_NAMED]:
        name = shortened(kinds["name"][events.kind[row]].as_py(), 200)
        shown = f"with its usual {format_time(mended[row])}" if mended[row] else "as an instant"
        message = (
            f"{name} is recorded as taking {format_time(int(events.duration_ps[row]))}, which the "
            f"events around it rule out. It is shown {shown}."
        )
        notices.append(Notice("impossible-duration", message))
    if more := len(by_length[_MOST_NAMED:]):
        message = "More events have durations that cannot be true, and are shown likewise."
        notices.append(Notice("impossible-duration", message, more))
    if samples := _samples_with_end_times(events, tracks, began):
        message = "Counter samples record their op's end as their duration. They end with the op."
        notices.append(Notice("counter-end-time", message, len(samples)))
        mended |= samples
    events.duration_ps[list(mended)] = list(mended.values())
    return mended


def _samples_with_end_times(events: Events, tracks: pa.Table, began: int) -> dict[int, int]:
    """A TPU gives some of a kernel's last samples the time at which it ends for a duration.

    Such a sample is as long as the whole trace until then, and no later one starts where it ends.
    """
    listed = tracks.filter(
        pc.is_in(tracks["role"], pa.array([Role.OPS, Role.COUNTERS]))
    ).to_pylist()
    ops_of = {track["process_id"]: track for track in listed if track["role"] == Role.OPS}
    mended: dict[int, int] = {}
    for track in listed:
        ops = ops_of.get(track["process_id"])
        if track["role"] != Role.COUNTERS or not ops or ops["first"] == ops["end"]:
            continue
        start, duration, kind = (column[track["first"] : track["end"]] for column in events)
        rows = np.flatnonzero(duration > start - began)
        op = np.searchsorted(events.start_ps[ops["first"] : ops["end"]], start[rows], "right") - 1
        op_end = events.start_ps[op + ops["first"]] + events.duration_ps[op + ops["first"]]
        left = op_end - start[rows]
        wrong = (
            (op >= 0) & (left >= 0) & (duration[rows] >= op_end - began) & (duration[rows] > left)
        )
        order = np.argsort(kind, kind="stable")
        until_next = np.zeros(len(kind), np.int64)
        until_next[order[:-1]] = np.diff(start[order]) * (np.diff(kind[order]) == 0)
        wrong &= np.abs(until_next[rows] - duration[rows]) > duration[rows] // 100
        mended |= zip((rows[wrong] + track["first"]).tolist(), left[wrong].tolist(), strict=True)
    return mended


def _longest(track: Events, rows: Ints) -> list[int]:
    return rows[np.argsort(-track.duration_ps[rows])[:_MOST_SUSPECTS]].tolist()


def _past(track: Events, horizon: int) -> Ints:
    rows = np.flatnonzero(track.duration_ps >= horizon - track.start_ps[-1])
    return rows[track.start_ps[rows] + track.duration_ps[rows] > horizon]


def _outliving(track: Events, horizon: int) -> Iterator[int]:
    """On a thread: it doubles the trace, and outlives by far the event in which it began."""
    for row in _longest(track, _past(track, horizon)):
        start, ends = track.start_ps[row], track.start_ps[:row] + track.duration_ps[:row]
        around = ends[ends > start]
        if len(around) and track.duration_ps[row] / _TIMES_THE_USUAL > around.min() - start:
            yield row


def _overrunning(track: Events, horizon: int, one_at_a_time: bool) -> Iterator[int]:
    suspects = _past(track, horizon)
    if one_at_a_time:
        long = np.flatnonzero(track.duration_ps[:-1] >= _LEAST_PS)
        gap = track.start_ps[long + 1] - track.start_ps[long]
        holding = long[track.duration_ps[long] > gap + track.duration_ps[long + 1]]
        suspects = np.union1d(suspects, holding)
    for row in _longest(track, suspects):
        end = int(track.start_ps[row] + track.duration_ps[row])
        later = track.kind[row + 1 : np.searchsorted(track.start_ps, end)]
        is_past, holds_its_kind = end > horizon, (later == track.kind[row]).any()
        if (is_past and one_at_a_time and len(later)) or (
            (is_past or holds_its_kind)
            and 0 < _usual(track, row) < track.duration_ps[row] / _TIMES_THE_USUAL
        ):
            yield row


def _usual(track: Events, row: int) -> int:
    """The median of its kind, or 0 if that has too few events to tell."""
    alike = track.duration_ps[track.kind == track.kind[row]]
    return int(np.median(alike)) if len(alike) >= 3 else 0


def _stand_in(track: Events, row: int) -> int:
    usual = _usual(track, row)
    return usual if usual < track.duration_ps[row] / _TIMES_THE_USUAL else 0
