"""What the rules about ops have in common: each op's share of a step, and how to name it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.findings.finding import Evidence, NotChecked
from tb_tpu_profile.meaning import scopes as names
from tb_tpu_profile.meaning.frames import short_places, user_sources
from tb_tpu_profile.meaning.op_classes import are_infeeds
from tb_tpu_profile.meaning.work import COLLECTIVES, COPIES, Activities, are_among
from tb_tpu_profile.model.columns import Floats, Mask, to_numpy
from tb_tpu_profile.model.grouping import Groups, floats, with_columns
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.ledger import BUSY, Cause
from tb_tpu_profile.model.units import counted, format_share
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops import from_hlo
from tb_tpu_profile.tables.ops.peaks import peaks
from tb_tpu_profile.tables.ops.tables import (
    activities_of_ops,
    described_ops,
    folding_of_ops,
    timed_ops,
)
from tb_tpu_profile.tables.ops.totals import totals
from tb_tpu_profile.tables.serving.server import server_of
from tb_tpu_profile.tables.steps.usual import UsualStep, usual_step

NO_OPS = NotChecked("The run has no timed HLO ops.")
SMALL_OPS = NotChecked("The time is spread over many small ops. The Ops view sums them.")
_OVERVIEW_OPS = 10  # whose modules the overview parses anyway
_LEAST_LABELLED_SHARE = 0.005
_LONGEST_NAME, _LONGEST_SCOPE = 48, 100


def _clipped(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _abridged(scope: str) -> str:
    """A long scope loses its transforms and loops first, and then its start."""
    if len(scope) <= _LONGEST_SCOPE:
        return scope
    pieces = [_clipped(piece) for piece in names.abridged(scope)]
    while len("/".join(pieces)) > _LONGEST_SCOPE:
        pieces.pop(0)
    return "/".join(["…", *pieces])


class Culprit(Struct, frozen=True):
    """The same op of every layer, taken together."""

    op: dict[str, Any]  # the costliest of them
    scope: str | None
    share: float
    row: int  # of `op`
    members: Mask

    @property
    def with_its_like(self) -> str:
        others = int(self.members.sum()) - 1
        return f", with the {counted(others, 'op')} like it" if others else ""

    @property
    def subject(self) -> str:
        return self.scope or str(self.op["name"])

    @property
    def described(self) -> str:
        source = short_places(pa.array([self.op["source"]], pa.string()))[0].as_py()
        scope = f" in `{_abridged(self.scope)}`" if self.scope else ""
        name = self.op["name"].removeprefix(f"{self.scope}/")  # a kernel is named after its op
        return f"`{_clipped(name)}`{scope}" + (f" ({source})" if source else "")

    def link(self, view: str = "ops") -> dict[str, Any]:
        return {"view": view, "module": self.op["module"], "op": self.op["name"]}


class OpCosts(Struct, frozen=True):
    ops: pa.Table  # the rows of `timed_ops`
    share: Floats  # of a step or, without steps, of the time that ops ran
    step_ps: int | None
    whole: str  # what the shares are of
    labelled: bool  # most of the time is in ops whose category and scope were looked up
    folding: Callable[[], names.Folding]  # of `ops`

    def per_step(self, share: float) -> int | None:
        return None if self.step_ps is None else round(float(share) * self.step_ps)

    def amount(self, share: float) -> str:
        return f"{format_share(float(share))} of {self.whole}"

    def evidence(self, label: str, lost: Floats, culprit: Culprit) -> list[Evidence]:
        share, count = float(lost.sum()), int(np.count_nonzero(lost))
        worst = Evidence("The worst, over all layers", culprit.share, "share")
        return [
            Evidence(label, share, "share"),
            Evidence("Ops", count, "count"),
            *([worst] if culprit.share < 0.99 * share else []),
        ]

    def culprit(self, lost: Floats) -> Culprit | None:
        """Where most of `lost`, a share for each op, is."""
        rows = np.flatnonzero(lost > 0)
        if not len(rows):
            return None
        scopes, place = self.folding().of(rows)
        key, unscoped = place.copy(), np.flatnonzero(place < 0)
        key[unscoped] = -1 - Groups(self.ops["name"].take(rows[unscoped])).of_row
        groups = Groups(key).of_row
        sums = np.bincount(groups, lost[rows])
        worst = int(np.argmax(lost[rows] * (groups == sums.argmax())))
        op = self.ops.slice(int(rows[worst]), 1)
        op = with_columns(op, source=user_sources(op["source"], op["source_stack"])).to_pylist()[0]
        members = np.zeros(len(lost), bool)
        members[rows[groups == sums.argmax()]] = True
        scope = scopes[place[worst]].as_py() if place[worst] >= 0 else None
        return Culprit(op, scope, float(sums.max()), int(rows[worst]), members)


@remembered
def op_costs(profile: Profile) -> OpCosts | None:
    ops = timed_ops(profile)
    if not len(ops):
        return None
    busy_ps, steps = totals(profile).busy_ps, usual_step(profile)
    step_ps, complete = steps.step_ps if steps else None, True
    whole = steps.whole if steps else "op time"
    folding: Callable[[], names.Folding] = functools.partial(folding_of_ops, profile)
    if hardware_of(profile) != "TPU":
        ops, complete = _labelled(profile, ops)
        folding = functools.cache(functools.partial(names.Folding, ops["scope"]))
    if not busy_ps:
        share = np.nan_to_num(floats(ops, "reported_time_share"))
        return OpCosts(ops, share, step_ps, whole, complete, folding) if share.any() else None
    share = np.nan_to_num(floats(ops, "self_ps")) / busy_ps
    if (server := server_of(profile)) and server.count("decodes") and server.count("prefills"):
        # The ops are those of both roles, and so of no one step.
        share = share * server.spent(*BUSY) / max(server.serving_ps, 1)
        step_ps, whole = server.per_step(server.serving_ps), "the time spent serving"
    elif steps is not None and hardware_of(profile) == "GPU" and steps.devices:
        share = _as_exposed(share, activities_of_ops(profile), steps)
    elif steps is not None:
        # Infeed is an op, but the steps count it as input.
        others = 1 - min(float(share[are_infeeds(ops["category"])].sum()), 0.99)
        share = share / others * steps.busy_share
    return OpCosts(ops, share, step_ps, whole, complete, folding)


def _as_exposed(share: Floats, activity: Activities, step: UsualStep) -> Floats:
    """Streams run side by side, and a collective or copy that compute hides takes no step time."""
    communicates, copies = are_among(activity, COLLECTIVES), are_among(activity, COPIES)
    sorts = {Cause.COLLECTIVE: communicates, Cause.COPY: copies, Cause.OPS: ~communicates & ~copies}
    # Kernels that name no op are in no row.
    named = min(float(share.sum()), 1.0)
    scaled = np.zeros(len(share))
    for cause, own in sorts.items():
        whole = float(share[own].sum()) + (1 - named) * (cause is Cause.OPS)
        scaled[own] = share[own] * step.share(cause) / (whole or 1)
    return scaled


def _labelled(profile: Profile, ops: pa.Table) -> tuple[pa.Table, bool]:
    """Off a TPU, an op's category and scope are in its module's HLO, which is slow to read.

    This reads no more of it than the overview does: all if there are peaks to compare costs with,
    and else the modules of the top ops.
    """
    limits = peaks(profile)
    if limits.flops_per_second or limits.hbm_bytes_per_second:
        return described_ops(profile), True
    time = np.nan_to_num(floats(ops, "self_ps"))
    top = ops.slice(0, int((time >= _LEAST_LABELLED_SHARE * time.sum()).sum()))
    if hardware_of(profile) == "CPU" and 2 * time[: len(top)].sum() < time.sum():
        return ops, False
    parsed = pc.is_in(top["module"], value_set=top["module"].slice(0, _OVERVIEW_OPS).unique())
    known = from_hlo.with_labels(profile, top.filter(parsed))
    place = np.argsort(np.argsort(~to_numpy(parsed), kind="stable"))
    top = pa.concat_tables([known, top.filter(pc.invert(parsed))]).take(place)
    pieces = [top, ops.slice(len(top))]
    most = 2 * np.nansum(floats(known, "self_ps")) >= time.sum()
    return pa.concat_tables(pieces), bool(most) or len(top) == len(ops)
