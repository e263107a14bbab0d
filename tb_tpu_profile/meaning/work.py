"""What each kind of event is doing when it runs on a device: structure first, then names."""

import enum
import functools
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning import collectives
from tb_tpu_profile.meaning.labels import Labels, labels_of
from tb_tpu_profile.meaning.offloads import offloaded_kinds
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.text_columns import contains, distinct_matches, matches, replaced
from tb_tpu_profile.model.columns import Mask, Rows, take_or_null
from tb_tpu_profile.model.grouping import distinct_values
from tb_tpu_profile.model.intervals import containing
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.tracks import Role


class Activity(enum.IntEnum):
    """Of those under way at one instant, the first in this order counts."""

    COMPUTE = 0
    COLLECTIVE = 1
    COLLECTIVE_WAIT = 2
    COPY = 3
    TRANSFER_WAIT = 4
    INFEED = 5
    SPARSE_CORE_WAIT = 6
    BARRIER = 7
    UNRECORDED = 8  # it was at work, but the events are lost
    CONTROL_FLOW = 9  # a loop or call, between the ops that it encloses
    HOST_INPUT = 10
    COMPILING = 11
    FRAMEWORK_OP = 12  # on the host; such an op may itself wait for input or compile
    QUEUED = 13  # the device has work, yet runs no op
    NONE = 14


Activities = npt.NDArray[np.int8]
COLLECTIVES = (Activity.COLLECTIVE, Activity.COLLECTIVE_WAIT)
COPIES = (Activity.COPY, Activity.TRANSFER_WAIT)

_COPY_KERNEL = r"(?i)^(memcpy|memset|copy(device|host)to|__amd_rocclr_(fill|copy))"
_COPY = r"^%?(copy|async|slice|dynamic-(update-)?slice)-(start|done)"
_CONTROL_FLOW = r"^%?(while|call|cond|conditional)(\.|$)"
_HOST_TRANSFER = r"^host (send|recv)"
# Categories that do not say what an op does. A custom call is a kernel, whatever it is named.
_VAGUE = r"^(async|custom fusion|$)"
_OUTFEED, _INFEED, _BARRIER = "^%?outfeed", "^%?infeed", "^%?barrier-cores"
_TELLING_NAME = "|".join((collectives.HLO, _CONTROL_FLOW, _COPY, _OUTFEED, _INFEED, _BARRIER))
_HOST_MEMORY = "S(5)"


def are_among(sorts: Activities, wanted: Iterable[int]) -> Mask:
    return functools.reduce(np.logical_or, (sorts == int(each) for each in wanted))


class _Distinct:
    """Matches each distinct text of a column once."""

    def __init__(self, texts: pa.ChunkedArray) -> None:
        distinct, self._place = distinct_values(texts)
        self._texts = pa.concat_arrays([distinct, pa.array([""], distinct.type)])

    def __call__(self, pattern: str) -> Mask:
        return matches(self._texts, pattern)[self._place]


@remembered
def activities(host: Host, hardware: str) -> Activities:
    """Each kind's activity when it is met on a device of this hardware, or -1."""
    labels = labels_of(host)
    if hardware == "CPU":
        return _on_cpu(labels)
    return _on_gpu(labels) if hardware == "GPU" else _on_tpu(labels.recording)


def of_tpu_ops(
    category: pa.ChunkedArray, name: pa.ChunkedArray, text: pa.ChunkedArray
) -> Activities:
    """From what an op says of itself. A recording also shows what it offloads; see `activities`."""
    of_category = _Distinct(category)
    vague = np.flatnonzero(of_category(_VAGUE))
    vague = vague[matches(name.take(vague), _TELLING_NAME)]
    names = name.take(vague)

    def sort(pattern: str) -> Mask:
        found = of_category(pattern)
        found[vague] |= matches(names, pattern)
        return found

    collective, to_host = sort(collectives.HLO), of_category(_HOST_TRANSFER)
    collective[to_host] = matches(text.filter(to_host), "_xla_megascale")
    waits = of_category("^(async-done|megacore fusion)") | to_host
    result = np.full(len(category), Activity.COMPUTE, np.int8)
    result[sort(_CONTROL_FLOW)] = Activity.CONTROL_FLOW
    result[sort(_COPY)] = Activity.COPY
    result[sort(_OUTFEED) | waits] = Activity.TRANSFER_WAIT
    result[sort(_INFEED)] = Activity.INFEED
    result[sort(_BARRIER)] = Activity.BARRIER
    result[collective] = Activity.COLLECTIVE
    result[collective & waits] = Activity.COLLECTIVE_WAIT
    return result


def _on_tpu(recording: Recording) -> Activities:
    kinds = recording.kinds
    result = of_tpu_ops(kinds["hlo_category"], kinds["name"], kinds["long_name"])
    communicates, computes = offloaded_kinds(recording, are_among(result, COLLECTIVES))
    result[computes & ~are_among(result, COLLECTIVES)] = Activity.SPARSE_CORE_WAIT
    communicates |= recording.kinds_with("dcn_collective_info")
    waits = are_among(result, (Activity.TRANSFER_WAIT, Activity.COLLECTIVE_WAIT))
    result[communicates] = np.where(waits, Activity.COLLECTIVE_WAIT, Activity.COLLECTIVE)[
        communicates
    ]
    result[_enclosing_nothing(recording, result == Activity.CONTROL_FLOW)] = Activity.COMPUTE
    return result


def _enclosing_nothing(recording: Recording, loops: Mask) -> Mask:
    """A loop whose body's ops are not traced is itself the work."""
    rows = recording.rows_of(loops)
    rows = rows[rows + 1 < recording.track_bounds[recording.track_of(rows) + 1]]
    encloses = recording.start_ps[rows + 1] < recording.start_ps[rows] + recording.duration_ps[rows]
    alone = loops.copy()
    alone[recording.kind[rows[encloses]]] = False
    return alone


def _autotuning(labels: Labels) -> Mask:
    """The kinds of kernels that ran only while the compiler tried them out."""
    recording, tried = labels.recording, np.zeros(len(labels.recording.kinds), bool)
    if not labels.has(Sign.COMPILE):
        return tried
    rows, ids = recording.stat("correlation_id")
    on_device = np.isin(rows, recording.rows_on(recording.tracks_with(Role.STREAM)))
    compiling = containing(labels.time_in(Sign.COMPILE), recording.start_ps[rows]) >= 0
    kind, trial = recording.kind[rows[on_device]], np.isin(ids, ids[compiling & ~on_device])
    tried[kind[trial[on_device]]] = True
    tried[kind[~trial[on_device]]] = False
    return tried


def _on_gpu(labels: Labels) -> Activities:
    recording = labels.recording
    kinds = recording.kinds
    named = _Distinct(kinds["name"])
    result = np.full(len(kinds), Activity.COMPUTE, np.int8)
    result[named(_COPY_KERNEL) | recording.kinds_with("memcpy_details")] = Activity.COPY
    communicates = named(collectives.KERNEL) | matches(kinds["hlo_op"], collectives.HLO)
    result[communicates] = Activity.COLLECTIVE
    result[_autotuning(labels)] = Activity.COMPILING
    result[matches(kinds["cat"], "^(cuda_sync|gpu_user_annotation)$")] = -1
    return result


def _on_cpu(labels: Labels) -> Activities:
    recording = labels.recording
    result = np.full(len(recording.kinds), -1, np.int8)
    others = labels.kinds(Sign.ITERATOR, Sign.HOST_COLLECTIVE)
    result[labels.kinds(Sign.FRAMEWORK_OP) & ~others] = Activity.FRAMEWORK_OP
    ops = np.flatnonzero(recording.kinds_with("hlo_op") & ~labels.kinds(Sign.OP_END))
    names = recording.kinds["hlo_op"].take(ops)
    result[ops] = Activity.COMPUTE
    result[ops[matches(names, collectives.HLO)]] = Activity.COLLECTIVE
    result[ops[matches(names, _CONTROL_FLOW)]] = Activity.CONTROL_FLOW
    result[ops[labels.kinds(Sign.CALLBACK)[ops]]] = Activity.TRANSFER_WAIT  # as on a TPU
    if recording.tracks_with(Role.STREAM):
        result[labels.kinds(Sign.GPU_API)] = -1
    return result


def collective_kinds(recording: Recording, kinds: Rows) -> pa.Array:
    """For kinds that are collectives. Null where they do not tell."""
    category = recording.kinds["hlo_category"].take(kinds)
    through_host = distinct_matches(category, _HOST_TRANSFER)
    told = pc.if_else(through_host, collectives.BETWEEN_SLICES, collectives.kinds_of(category))
    for column in ("hlo_op", "name", "tf_op"):
        if told.null_count:
            texts = take_or_null(recording.kinds[column], np.where(told.is_null(), kinds, -1))
            texts = replaced(texts, r"(?s)^.*/") if column == "tf_op" else texts
            told = pc.coalesce(told, collectives.kinds_of(texts))
    return told


def touches_host_memory(texts: pa.ChunkedArray, among: Mask) -> Mask:
    return contains(texts, _HOST_MEMORY, among)


def is_host_transfer(category: str | None) -> bool:
    return (category or "").startswith(("outfeed", "host "))


# XProf's step tables split a step by cruder rules than ours, which its routes must follow.
_XPROF_GPU_SORTS = ("(?i)^MemcpyDToH", "(?i)^MemcpyDToD", collectives.KERNEL, "(?i)^MemcpyHToD")


def xprof_gpu_sorts(recording: Recording) -> Activities:
    """0 for 16-bit compute, 1 for other compute, then copies out, across, collectives and in."""
    named, shapes = _Distinct(recording.kinds["name"]), recording.kinds["shape"]
    half = matches(shapes, "half") | (~recording.kinds_with("shape") & named("half|fp16"))
    sorts = np.where(half, 0, 1).astype(np.int8)
    for position, pattern in enumerate(_XPROF_GPU_SORTS, 2):
        sorts[named(pattern)] = position
    return sorts
