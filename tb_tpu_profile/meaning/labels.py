"""The signs of one host's events. Each is worked out once, over distinct names."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.producers import UNKNOWN, producers
from tb_tpu_profile.meaning.signs import In, Patterns, Producer, Sign
from tb_tpu_profile.meaning.text_columns import FEW_TEXTS
from tb_tpu_profile.model.columns import Ints, Mask, Rows, to_numpy
from tb_tpu_profile.model.grouping import distinct_values
from tb_tpu_profile.model.intervals import Intervals, spans_of, union
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.tracks import Role, Track
from tb_tpu_profile.native import _nesting

# With more names than this, one pass with every pattern first finds the few that any matches.
_MANY_NAMES = 2000
_COMMON = (Sign.FRAME, Sign.PLUMBING)
_RUNTIME = (Sign.LAUNCH, Sign.READ, Sign.BLOCK, Sign.PROFILER, Sign.PLUMBING)


def _each(tables: Iterable[Patterns], *signs: Sign) -> Iterator[str | In]:
    for found in (table.get(sign, ()) for table in tables for sign in signs):
        yield from found if isinstance(found, tuple) else (found,)


def _by_column(patterns: Iterable[str | In]) -> dict[str, str]:
    columns: dict[str, list[str]] = {}
    for each in patterns:
        own = each if isinstance(each, In) else In("name", each)
        columns.setdefault(own.column, []).append(own.pattern)
    return {column: "|".join(own) for column, own in columns.items()}


@functools.cache
def _patterns(*signs: Sign) -> dict[str, str]:
    return _by_column(_each((producer.signs for producer in producers()), *signs))


def _name_pattern(*signs: Sign) -> str:
    return _patterns(*signs)["name"]


@functools.cache
def _compiled(sign: Sign) -> re.Pattern[str]:
    return re.compile(_name_pattern(sign))


def has_sign(name: str, sign: Sign) -> bool:
    """For the few names that a sentence quotes."""
    return _compiled(sign).search(name) is not None


def framework_of_names(names: Iterable[str]) -> Producer:
    """By the names of programs, for a run that has no events."""
    listed = list(names)
    for producer in producers():
        pattern = _by_column(producer.recognised_by).get("name")
        if pattern and any(re.search(pattern, name) for name in listed):
            return producer
    return UNKNOWN


def is_input_thread(track: Track) -> bool:
    """tf.data's threads run ops too, but not the step's."""
    return track.name.startswith("tf_data")


class _Column:
    """The distinct texts of one column, among some kinds."""

    def __init__(self, column: pa.ChunkedArray, among: Mask) -> None:
        self.count = len(among)
        self.kinds = np.flatnonzero(among & to_numpy(column.is_valid()))
        self.texts, self.place = distinct_values(column.take(self.kinds))

    def matching(self, pattern: str, only: Rows | None = None) -> Mask:
        found = np.zeros(self.count, bool)
        hit = np.zeros(len(self.texts), bool)
        if len(self.texts) <= FEW_TEXTS:
            hit[[self._places[text] for text in _matches_among(self._few, pattern)]] = True
        else:
            texts = self.texts if only is None else self.texts.take(only)
            hit[slice(None) if only is None else only] = pc.match_substring_regex(texts, pattern)
        if hit.any():
            found[self.kinds[hit.take(self.place)]] = True
        return found

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.texts.to_pylist())}

    @functools.cached_property
    def _few(self) -> frozenset[str]:
        return frozenset(self._places)


@functools.lru_cache(maxsize=256)
def _matches_among(texts: frozenset[str], pattern: str) -> list[str]:
    """As `remembering_few`, in any order: a host's threads meet their names by chance."""
    if not texts:
        return []
    listed, column = _as_column(texts)
    return list(compress(listed, pc.match_substring_regex(column, pattern).to_pylist()))


@functools.lru_cache(maxsize=16)
def _as_column(texts: frozenset[str]) -> tuple[list[str], pa.Array]:
    return (listed := list(texts)), pa.array(listed, pa.string())


class Labels:
    """Masks are over the recording's kinds, and are shared: do not change them."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        # Most kinds of a large profile are a TPU's ops, which their category describes.
        self._not_ops = ~recording.kinds_with("hlo_category")
        self._columns: dict[str, _Column] = {}
        self._kinds: dict[Sign, Mask] = {}
        self._rows: dict[tuple[Sign, ...], Ints] = {}

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            self._columns[name] = _Column(self.recording.kinds[name], self._not_ops)
        return self._columns[name]

    @functools.cached_property
    def _telling_names(self) -> Rows | None:
        names = self._column("name").texts
        if len(names) <= _MANY_NAMES:
            return None
        pattern = _name_pattern(*(sign for sign in Sign if sign not in _COMMON))
        marks = _by_column(mark for each in producers() for mark in each.recognised_by)["name"]
        return np.flatnonzero(to_numpy(pc.match_substring_regex(names, f"{pattern}|{marks}")))

    def _matching(self, patterns: dict[str, str], names: Rows | None = None) -> Mask:
        found = np.zeros(len(self._not_ops), bool)
        for column, pattern in patterns.items():
            found |= self._column(column).matching(pattern, names if column == "name" else None)
        return found

    @functools.cached_property
    def frameworks(self) -> list[Producer]:
        """Those that wrote any of it, the one that runs the job first."""
        names = self._telling_names
        return [
            each
            for each in producers()
            if self._matching(_by_column(each.recognised_by), names).any()
        ]

    def _of(self, sign: Sign) -> Mask:
        if sign not in self._kinds:
            names = None if sign in _COMMON else self._telling_names
            found = self._matching(_patterns(sign), names)
            if any(sign in each.own_signs for each in producers()):
                own = _each((each.own_signs for each in self.frameworks), sign)
                found |= self._matching(_by_column(own))
            self._kinds[sign] = found
        return self._kinds[sign]

    def kinds(self, *signs: Sign) -> Mask:
        return functools.reduce(np.logical_or, map(self._of, signs))

    def has(self, *signs: Sign) -> bool:
        return any(self._of(sign).any() for sign in signs)

    def rows(self, *signs: Sign) -> Ints:
        """The host threads' events that have any of these signs."""
        if signs not in self._rows:
            self._rows[signs] = self.thread_rows(self.kinds(*signs))
        return self._rows[signs]

    def time_in(self, *signs: Sign) -> Intervals:
        return union(spans_of(self.recording, self.rows(*signs)))

    def thread_rows(self, kinds: Mask) -> Ints:
        """The host threads' events of these kinds, found without a look at the devices' many."""
        if not kinds.any() or (kinds & self._numerous).any():
            return self._search_threads(kinds)
        rows, kind = self._others
        return rows[_nesting.rows_of_kinds(kind, kinds.view(np.uint8))]

    @functools.cached_property
    def _numerous(self) -> Mask:
        """The kinds that most events are of, on a CPU or with the Python tracer."""
        return self.recording.kinds_with("hlo_op") | self.kinds(Sign.OP_END, Sign.FRAME)

    @functools.cached_property
    def _others(self) -> tuple[Ints, npt.NDArray[np.int32]]:
        rows = self._search_threads(~self._numerous)
        return rows, self.recording.kind[rows]

    def _search_threads(self, kinds: Mask) -> Ints:
        recording = self.recording
        threads = recording.tracks_with(Role.THREAD)
        if not threads or not kinds.any():
            return np.empty(0, np.int64)
        first, end = threads[0].first, threads[-1].end
        rows = _nesting.rows_of_kinds(recording.kind[first:end], kinds.view(np.uint8)) + first
        is_thread = np.array([track.role is Role.THREAD for track in recording.tracks], bool)
        return rows[np.repeat(is_thread, np.diff(np.searchsorted(rows, recording.track_bounds)))]

    @functools.cached_property
    def own_spans(self) -> Mask:
        """Annotations and frames that a user may know: not the runtime's, nor ops."""
        runtime = self.kinds(*_RUNTIME) | self.recording.kinds_with("hlo_op")
        return self._not_ops & ~runtime

    def outside_input_threads(self, rows: Ints) -> Ints:
        loads = np.array([is_input_thread(track) for track in self.recording.tracks], bool)
        return rows[~loads[self.recording.track_of(rows)]]


@remembered
def labels_of(host: Host) -> Labels:
    assert host.recording is not None
    return Labels(host.recording)
