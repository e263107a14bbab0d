"""Traffic between TPU slices, which travels through their hosts (Megascale)."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from tb_tpu_profile.meaning import megascale
from tb_tpu_profile.meaning.collectives import sent_share
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import no_rows, table_of_rows, to_numpy
from tb_tpu_profile.model.grouping import Groups, Reduction, merge
from tb_tpu_profile.model.hlo.shapes import Shape, result_shape
from tb_tpu_profile.model.profile import Host, Profile, remembered, summary
from tb_tpu_profile.model.schemas.pod import SLICE_TIMES, SLICE_TRANSFERS
from tb_tpu_profile.model.sequences import latest_before
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.ops.op_events import enclosing, modules_track, op_events

_SEND, _RECV_DONE = 0, 3  # places in `megascale.CATEGORIES`
_SUMS: dict[str, Reduction] = {"occurrences": "sum", **{f"{t}_ps": "sum" for t in SLICE_TIMES}}


class _Op(NamedTuple):
    module: str | None
    name: str
    rendezvous: str | None
    transfer_type: str | None
    shape: Shape | None
    group_size: int | None


@summary("pod_slice_transfers", SLICE_TRANSFERS)
def slice_transfers(host: Host) -> pa.Table:
    recording = host.recording if host.facts.hardware == "TPU" and host.facts.event_count else None
    if recording is None:
        return no_rows(SLICE_TRANSFERS)
    categories = pa.array(megascale.CATEGORIES)
    role = to_numpy(pc.index_in(recording.kinds["hlo_category"], categories), unknown=-1)
    events = op_events(host) if (role >= 0).any() else None
    if events is None:
        return no_rows(SLICE_TRANSFERS)
    track = min(events.tracks, key=lambda track: (len(track.process), track.process))
    rows = track.first + np.flatnonzero(role[recording.kind[track.rows]] >= 0)
    if modules := modules_track(recording, track):
        rows = rows[enclosing(recording, modules, rows) >= 0]
    distinct = Groups(events.op_of(rows))
    named = events.ops.take(events.op_of(rows[distinct.first])).to_pylist()
    described = recording.kinds.select(["long_name", "dcn_collective_info"])
    kinds = described.take(recording.kind[rows[distinct.first]]).to_pylist()
    ops = [_describe(host, op, kind) for op, kind in zip(named, kinds, strict=True)]
    # Callbacks to Python are host transfers too.
    between_slices = any(op.transfer_type or op.group_size for op in ops)
    if not between_slices and not labels_of(host).kinds(Sign.BETWEEN_SLICES).any():
        return no_rows(SLICE_TRANSFERS)

    key = Groups(pa.array([op.rendezvous for op in ops], pa.string())).of_row[distinct.of_row]
    role = role[recording.kind[rows]]
    start, duration = recording.start_ps[rows], recording.duration_ps[rows]
    latest = [latest_before(key, role == which) for which in range(len(categories))]
    ends = np.flatnonzero((role == _RECV_DONE) & (latest[_SEND] >= 0))
    sends = latest[_SEND][ends]
    stalled = np.cumsum(duration) - duration
    times = [
        start[ends] - start[sends] - (stalled[ends] - stalled[sends]),
        start[ends] + duration[ends] - start[sends],
        *(np.where(own[ends] >= sends, duration[own[ends]], 0) for own in latest),
    ]
    groups = Groups(key[ends])
    totals = [groups.reduce(pa.array(values)).to_pylist() for values in times]
    found = []
    for number, first in enumerate(groups.first.tolist()):
        send, done = (ops[distinct.of_row[own[first]]] for own in (sends, ends))
        transfer_type = send.transfer_type or done.transfer_type
        size, kind = send.group_size or done.group_size, megascale.kind_of(transfer_type)
        whole, share = megascale.whole_bytes(kind, done.shape, size), sent_share(kind, size)
        row = {
            "rendezvous": done.rendezvous,
            "module": done.module,
            "send_op": send.name,
            "recv_op": done.name,
            "transfer_type": transfer_type,
            "group_size": size,
            "whole_bytes": whole,
            "bytes": None if whole is None or share is None else int(whole * share),
            "occurrences": int(groups.sizes()[number]),
        }
        found.append(row | {f"{t}_ps": v[number] for t, v in zip(SLICE_TIMES, totals, strict=True)})
    return table_of_rows(SLICE_TRANSFERS, [row for row in found if row["rendezvous"]])


def _describe(host: Host, op: dict[str, Any], kind: dict[str, Any]) -> _Op:
    text = kind["long_name"] or ""
    (attributes, channel), shape = megascale.spelled(text), result_shape(text)
    if megascale.RENDEZVOUS not in attributes and op["module"]:
        module = readable_module(host, op["module"])
        if instruction := module and module.instruction(op["name"]):
            attributes, shape = instruction.frontend_attributes, instruction.shape
            channel = channel or str(instruction.number)
    rendezvous = attributes.get(megascale.RENDEZVOUS) or channel
    size = _group_size(kind["dcn_collective_info"])
    transfer_type = attributes.get(megascale.TRANSFER_TYPE)
    return _Op(op["module"], op["name"], rendezvous, transfer_type, shape, size)


def _group_size(info: bytes | None) -> int | None:
    try:
        parsed = message_class("slices", "SliceCollective").FromString(info or b"")
    except DecodeError:
        return None
    return len(parsed.groups[0].members) if parsed.groups else 1 if parsed.pairs else None


@remembered
def slice_traffic(profile: Profile) -> list[dict[str, Any]]:
    """Means over all occurrences on all hosts, the longest total stall first."""
    tables = (table for _, table in profile.tables(slice_transfers))
    rows = merge(tables, SLICE_TRANSFERS, ["rendezvous"], _SUMS).to_pylist()
    for row in rows:
        row["total_stall_ps"] = sum(row[f"{name}_ps"] for name in SLICE_TIMES[2:])
        row["stall_ps"] = round(row["total_stall_ps"] / row["occurrences"])
        row |= {f"{name}_ps": round(row[f"{name}_ps"] / row["occurrences"]) for name in SLICE_TIMES}
        known = row["bytes"] is not None and row["slack_ps"] > 0
        row["required_bytes_per_second"] = row["bytes"] / row["slack_ps"] * 1e12 if known else None
    return sorted(rows, key=lambda row: (-row["total_stall_ps"], row["rendezvous"]))
