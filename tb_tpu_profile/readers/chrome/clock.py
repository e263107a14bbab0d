"""From microseconds on the file's clock to picoseconds from an origin, all in integers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.units import PS_PER_NS, PS_PER_US
from tb_tpu_profile.native._trace_json import NO_TIME
from tb_tpu_profile.readers.chrome.scanning import Scanned

_NS_PER_US = 1000
_LARGEST_US = 4 * 10**15  # so that a base plus a time fits 64 bits of nanoseconds
_BASE_IS_START_US = 60 * 10**6
_RELATIVE_US = 3600 * 10**6  # a trace that starts before this counts from its own zero
_SPAN_US = 50 * 86_400 * 10**6  # a start plus a duration of this size fits 64 bits of picoseconds
_UNIX_NS = range(10**18, 4 * 10**18)  # the years 2001 to 2096

LONGEST_PS = _SPAN_US * PS_PER_US


class Clock(NamedTuple):
    time_ps: Ints  # of each scanned row; meaningless where it is not `usable`
    usable: Mask
    origin_ns: int

    @property
    def wall_ns(self) -> int | None:
        return self.origin_ns if self.origin_ns in _UNIX_NS else None


def set_clock(
    scanned: Scanned, timed: Mask, bases: Sequence[tuple[int, int]], notices: list[Notice]
) -> Clock:
    """Takes over `scanned.time_us`. `timed` marks the rows that need a time."""
    time = scanned.time_us
    usable = timed & (time > -_LARGEST_US) & (time < _LARGEST_US)
    if missing := np.count_nonzero(timed & (time == NO_TIME)):
        notices.append(
            Notice("no-time", 'Events without a usable "ts" were skipped.', int(missing))
        )
    base_ns = _apply_bases(time, bases) or _stated_base(scanned.header.get("baseTimeNanoseconds"))

    first, last = _extent(time, usable)
    if last - first > _SPAN_US:
        known = time[usable]
        middle = np.partition(known, len(known) // 2)[len(known) // 2]
        usable &= (time > middle - _SPAN_US // 2) & (time < middle + _SPAN_US // 2)
        first, last = _extent(time, usable)
    if far := np.count_nonzero(timed) - np.count_nonzero(usable) - missing:
        message = 'Events whose "ts", in microseconds, lies weeks from the rest were skipped.'
        notices.append(Notice("time-out-of-range", message, int(far)))

    # PyTorch's base is the start of a quarter, which may be minutes ago.
    origin_us = 0 if 0 <= first < (_BASE_IS_START_US if base_ns else _RELATIVE_US) else first
    time -= origin_us
    time *= PS_PER_US
    time += scanned.time_ps
    origin_ns = origin_us * _NS_PER_US
    earliest_ps = _extent(time, usable)[0]
    if origin_us or earliest_ps < 0:
        time -= earliest_ps // PS_PER_NS * PS_PER_NS
        origin_ns += earliest_ps // PS_PER_NS
    # Some writers state a base although their times are already absolute.
    return Clock(time, usable, origin_ns if origin_ns in _UNIX_NS else origin_ns + base_ns)


def _extent(values: Ints, marked: Mask) -> tuple[int, int]:
    if not marked.any():
        return 0, 0
    some = values[marked.argmax()]
    return int(values.min(where=marked, initial=some)), int(values.max(where=marked, initial=some))


def _apply_bases(time_us: Ints, bases: Sequence[tuple[int, int]]) -> int:
    """Moves the rows under later bases onto the first, which is returned in nanoseconds."""
    bases = [(row, base) for row, base in bases if 0 <= base < _LARGEST_US]
    if not bases:
        return 0
    ends = [row for row, _ in bases[1:]] + [len(time_us)]
    for (row, base), end in zip(bases[1:], ends[1:], strict=True):
        time_us[row:end] += base - bases[0][1]
    return bases[0][1] * _NS_PER_US


def _stated_base(value: object) -> int:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20:
        value = int(value)
    return int(value) if isinstance(value, int | float) and 0 < value < _UNIX_NS.stop else 0
