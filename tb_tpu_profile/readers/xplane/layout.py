"""Finding the planes and lines of a file, and cutting the lines into chunks to scan.

A continuous profile has thousands of small planes, so what they hold is listed for all at once.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
from msgspec import Struct

from tb_tpu_profile.model import limits, stopping
from tb_tpu_profile.model.arrays import Ints, ranges
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.native import _descriptions, _grouping, _wire, _xplane
from tb_tpu_profile.readers.window import window_on
from tb_tpu_profile.readers.wire import Fields, columns_of, list_fields, read_spans
from tb_tpu_profile.readers.xplane.stats import Stats, ascending, places_among

T = TypeVar("T")
CHUNK_BYTES = 256 << 10  # is scanned while it is still in the core's cache
TASK_BYTES = 4 << 20
THREADS = min(os.cpu_count() or 1, 8)
_NAME, _LINES, _ENTRIES, _STAT_NAMES, _STATS = range(2, 7)  # of an XPlane


class Line(Struct, frozen=True):
    plane: int
    id: int
    timestamp_ns: int
    name: bytes
    chunks: range  # its rows of all lines' chunks
    whole: bool


class Spans(NamedTuple):
    """Where the messages of one field lie, plane after plane."""

    bounds: Ints
    planes: npt.NDArray[np.int32]
    starts: Ints
    lengths: Ints


class Planes:
    def __init__(self, source: Source, offsets: Sequence[int], fields: list[Fields]) -> None:
        self.offsets, self.fields = offsets, fields
        bounds = np.cumsum([0, *(len(each.numbers) for each in fields)])
        found = [each[:3] for each in fields] or [(bounds[:0],) * 3]
        numbers, values, sizes = (np.concatenate(column) for column in zip(*found, strict=True))
        numbers[sizes < 0] = 0
        listed = np.flatnonzero(numbers == _ENTRIES)
        cut = bounds[1:][[each.cut for each in fields]] - 1
        numbers[cut[numbers[cut] != _LINES]] = 0

        def spans(number: int) -> Spans:
            rows = np.flatnonzero(numbers == number)
            own = np.searchsorted(rows, bounds)
            planes = np.repeat(np.arange(len(fields), dtype=np.int32), np.diff(own))
            return Spans(own, planes, values[rows], sizes[rows])

        self.lines = spans(_LINES)
        for plane in np.flatnonzero(np.diff(self.lines.bounds) == 0).tolist():
            own = numbers[bounds[plane] : bounds[plane + 1]]
            own[own == _ENTRIES] = 0  # no event needs them, and they may be whole HLO modules
        self.entries = spans(_ENTRIES)
        digested = np.frombuffer(b"".join(each.entries for each in fields), np.int64).reshape(-1, 2)
        kept = digested.compress(numbers[listed] == _ENTRIES, axis=0)
        self.entry_keys, self.entry_digests = kept.T.copy()
        self.stat_counts = np.diff(spans(_STATS).bounds).tolist()
        last = {p: span for p, *span in zip(*(c.tolist() for c in spans(_NAME)[1:]), strict=True)}
        self.names = [encodable(source.read(*last.get(n, (0, 0)))) for n in range(len(fields))]
        self._read_stat_names(source, spans(_STAT_NAMES))

    def _read_stat_names(self, source: Source, spans: Spans) -> None:
        """Planes that name their stats alike, as cores and records tend to, share a table."""
        digests = np.zeros(len(self.fields), np.uint64)
        if len(digests) > 1:
            places = spans.starts, spans.lengths, spans.planes
            _descriptions.digest_tables(window_on(source), *places, digests)
        tables, firsts = _grouping.number_words(digests.view(np.int64))
        self.tables = tables.astype(np.int32)
        counts = np.diff(spans.bounds)[firsts]
        self.stat_bounds = np.append(0, np.cumsum(counts))
        own = ranges(spans.bounds[firsts], counts)
        keys, metadata = read_spans(source, spans.starts[own], spans.lengths[own]).pick(1, 2)
        order = ascending(ids := keys.integers, spans.planes[own])
        self.stat_ids = ids[order]  # ascending, within each table
        self.stat_offsets, self.stat_text = _wire.gather(*metadata.pick(2)[0].take(order))

    def stat_rows(self, plane: int) -> slice:
        return slice(*self.stat_bounds[self.tables[plane] :][:2].tolist())

    def stats_among(self, wanted: tuple[str, ...]) -> Ints:
        """For each of `stat_ids`, the place of its name among `wanted`, or -1."""
        return places_among(wanted, self.stat_text, self.stat_offsets)


def in_tasks(
    work: Callable[[slice], T], sizes: Ints, pool: Executor, ahead: float = math.inf
) -> Iterator[T]:
    """`work` for each stretch of things of these sizes that are worth one task together.

    At most `ahead` tasks are begun beyond the one whose result is being used.
    """
    starts = np.cumsum(sizes) - sizes
    marks = range(0, starts[-1] + 1 if len(starts) else 0, TASK_BYTES)
    firsts = dict.fromkeys(starts.searchsorted(marks).tolist())
    begun = deque[Future[T]]()
    for first, end in pairwise([*firsts, len(sizes)]):
        begun.append(pool.submit(work, slice(first, end)))
        while begun and (len(begun) > ahead or begun[0].done()):
            stopping.check()
            yield begun.popleft().result()
    for future in stopping.checked(begun):
        yield future.result()


def read_planes(source: Source, spans: list[tuple[int, int]], pool: Executor) -> Planes:
    def listed(rows: slice) -> list[Fields]:
        return [list_fields(source, *span, of_plane=True) for span in spans[rows]]

    fields = chain.from_iterable(in_tasks(listed, np.array([size for _, size in spans]), pool))
    return Planes(source, [offset for offset, _ in spans], list(fields))


def read_stats(source: Source, plane: Fields) -> Stats:
    stats = read_spans(source, *plane.spans(_STATS))
    return Stats.decode(np.zeros(len(stats.values), np.int64), stats)


def survey_lines(source: Source, spans: Spans, pool: Executor) -> tuple[list[Line], Ints]:
    """Counts the events, so that chunks can then be scanned in parallel into their final rows.

    Returns the lines, and the offsets, lengths and event counts of their chunks.
    """

    def survey(rows: slice) -> tuple[bytes, bytes, bytes]:
        own = spans.starts[rows], spans.lengths[rows]
        return _xplane.survey(window_on(source), *own, CHUNK_BYTES, limits.NAME_BYTES)

    found = list(in_tasks(survey, spans.lengths, pool))
    facts, names, chunks = (b"".join(each[part] for each in found) for part in range(3))
    ids, timestamps, name_sizes, counts, are_whole, longest = columns_of(facts, 6)
    if longest.max(initial=0) >= limits.RECORD_BYTES:
        raise DamagedError(f"one event is over the limit of {limits.RECORD_BYTES >> 20} MiB")
    name_bounds, bounds = ([0, *np.cumsum(sizes).tolist()] for sizes in (name_sizes, counts))
    columns = (
        *(column.tolist() for column in (spans.planes, ids, timestamps)),
        [names[first:end] for first, end in pairwise(name_bounds)],
        [range(*rows) for rows in pairwise(bounds)],
        (are_whole != 0).tolist(),
    )
    return list(map(Line, *columns)), columns_of(chunks, 3)
