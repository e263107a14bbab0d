"""Xplanes in which every field of one sort is odd at once, while the names still mean something."""

import math

from tests.support.every_file import every_file
from tests.support.xspace import XSpace

_LONGEST_PS = 2**61 - 1


def _events(space):
    return [event for plane in space.planes for line in plane.lines for event in line.events]


def _stats(space):
    described = [entry for plane in space.planes for entry in plane.event_metadata.values()]
    return [stat for owner in (*space.planes, *described, *_events(space)) for stat in owner.stats]


def times(every=1, **values):
    def change(space):
        for event in _events(space)[::every]:
            for field, value in values.items():
                setattr(event, field, value)

    return change


def stats(old, every=1, **new):
    """Gives another value, of any type, to the stats whose type starts with one of `old`."""
    ((field, value),) = new.items()

    def change(space):
        for stat in _stats(space)[::every]:
            if any(kind.name.startswith(old) for kind, _ in stat.ListFields()):
                setattr(stat, field, value)

    return change


def no_stats(space):
    for stat in _stats(space):
        stat.Clear()


def everything_twice(space):
    space.MergeFromString(space.SerializeToString())


def empty_devices(space):
    for plane in space.planes:
        for line in plane.lines if "device" in plane.name else ():
            line.ClearField("events")


def far_apart(space):
    lines = [line for plane in space.planes for line in plane.lines]
    for number, line in enumerate(lines):
        line.timestamp_ns = number % 2 * (_LONGEST_PS // 1000 - 1)
    times(2, offset_ps=-_LONGEST_PS)(space)
    times(3, offset_ps=_LONGEST_PS, duration_ps=_LONGEST_PS)(space)


_NUMBERS, _TEXTS = ("int64", "uint64", "double"), ("str", "ref")
ODDITIES = {
    "no durations": times(duration_ps=0),
    "no times": times(offset_ps=0, duration_ps=0),
    "all at once": times(offset_ps=7, duration_ps=1),
    "huge durations": times(duration_ps=_LONGEST_PS),
    "some huge durations": times(3, duration_ps=_LONGEST_PS),
    "some long before": times(3, offset_ps=-_LONGEST_PS),
    "far apart": far_apart,
    "no stats": no_stats,
    "everything twice": everything_twice,
    "empty devices": empty_devices,
    "zeros": stats(_NUMBERS, int64_value=0),
    "negative": stats(_NUMBERS, int64_value=-1),
    "largest": stats(_NUMBERS, int64_value=2**63 - 1),
    "some smallest": stats(_NUMBERS, 2, int64_value=-(2**63)),
    "some unsigned": stats(_NUMBERS, 3, uint64_value=2**64 - 1),
    "NaN": stats(("double",), double_value=math.nan),
    "tiny": stats(("double",), double_value=1e-320),
    "vast": stats(("double",), double_value=1e308),
    "text for numbers": stats(_NUMBERS, str_value="x"),
    "numbers for text": stats(_TEXTS, int64_value=3),
    "empty text": stats(_TEXTS, str_value=""),
    "damaged HLO": stats(("bytes",), bytes_value=b"\x0a\x7fcut"),
}
SPACES = ("tpu.xplane.pb", "loops.xplane.pb", "gpu.xplane.pb")


def odd_space(name, oddity):
    space = XSpace.FromString(every_file()[name])
    ODDITIES[oddity](space)
    return space.SerializeToString()
