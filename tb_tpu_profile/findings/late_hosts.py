"""Why a host is late: which of its ops are slow, or what its own code was doing."""

import numpy as np
from msgspec import Struct

from tb_tpu_profile.findings.finding import Evidence, Finding
from tb_tpu_profile.meaning import host_names as names
from tb_tpu_profile.meaning.op_names import program_names
from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.profile import Host, Profile
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.model.sequences import mean_known, whole
from tb_tpu_profile.model.units import format_share, format_time
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.ops.op_times import op_times
from tb_tpu_profile.tables.pod.grid import COMPUTE, COPIES, IDLE, INPUT, TRANSFER
from tb_tpu_profile.tables.pod.host_tables import collective_ops
from tb_tpu_profile.tables.pod.standing import Standing
from tb_tpu_profile.tables.pod.stragglers import Straggler
from tb_tpu_profile.tables.steps.habits import habits
from tb_tpu_profile.tables.steps.slow_steps import slow_steps
from tb_tpu_profile.tables.steps.usual import usual_step_of_host

_OPS_NAMED = 3
_ONE_CORE_OVER_HOST = 1.5
_EXPLAINED_SHARE = 0.1  # of its lateness
_UNEXPLAINED_REMEDY = (
    "Neither its ops nor its own code take longer than on other hosts. Compare it with a typical"
    " host in the timeline, and check its network links."
)
_SLOW_OPS_REMEDY = (
    "If all its ops are slower alike, suspect the hardware: throttling or a failing chip. Run again"
    " without this host, or have it replaced. If only a few are, check that its share of the data"
    " is no larger than the others'."
)
_SLOW_HOST_REMEDY = (
    "Look at what this host does that the others do not: a slower disk or shard of the data,"
    " logging or checkpointing on one process, or another program on the machine. Prefetch its"
    " input, and move the rest off the thread that drives the steps."
)
_WANDERING_REMEDY = (
    "No one machine is at fault, so replacing one will not help. Look for work that varies from"
    " step to step: uneven batches, input that is sometimes late, or garbage collection. Prefetch"
    " deeper, balance the batches, and collect garbage on all hosts at the same step."
)
# For each cause of idle time: what the host was doing, and the rules that would say so too.
_DOING = {
    Cause.LOADING: ("loading input", ("input-bound",)),
    Cause.HOST_CODE: ("its own code", ("input-bound", "host-sync")),
    Cause.READ: ("reading values back", ("host-sync",)),
    Cause.WAIT: ("waiting for its device", ("host-sync",)),
    Cause.DISPATCH: ("launching programs", ("dispatch-bound",)),
    Cause.ALLOCATOR: ("the memory allocator", ()),
    Cause.COMPILING: ("compiling", ()),
    Cause.UNEXPLAINED: (
        "host code that the trace does not name",
        ("input-bound", "dispatch-bound"),
    ),
}


class _Cause(Struct, frozen=True):
    clause: str
    remedy: str
    evidence: list[Evidence]
    explains: tuple[str, ...] = ()
    core: str | None = None


def finding_for(profile: Profile, standing: Standing, straggler: Straggler) -> Finding:
    grid = standing.grid
    pair = [straggler.host, grid.typical_beside(straggler.host)]
    by_name = {host.name: host for host in profile.hosts}
    hosts = [by_name[name] for number in pair if (name := grid.hosts[number]) in by_name]
    parts = np.nan_to_num(mean_known(grid.parts_ps[:, pair][..., straggler.steps], 2))
    parts[COMPUTE] += parts[COPIES]
    more = parts[:, 0] - parts[:, 1]
    if more[COMPUTE] + more[INPUT] + more[IDLE] < _EXPLAINED_SHARE * straggler.late_ps:
        cause = _Cause("the others wait for it in collectives", _UNEXPLAINED_REMEDY, [])
    elif more[COMPUTE] >= more[INPUT] + more[IDLE]:
        cause = _slow_ops(hosts, parts[COMPUTE], _slow_core(standing, straggler))
    else:
        cause = _slow_host(hosts, more, grid.step_ps, straggler.pattern == "stall")

    explains = ["idle-device", *cause.explains]
    if parts[TRANSFER, 1] < thresholds.COLLECTIVES_SHARE * grid.step_ps:
        explains.append("exposed-collectives")
    if straggler.pattern != "constant":
        explains.append("step-outlier")
    name = grid.hosts[straggler.host]
    return Finding(
        "straggler",
        thresholds.severity_of(straggler.lost_ps / grid.step_ps),
        f"{name} {cause.core}" if cause.core else name,
        f"{standing.sentence(straggler)}; {cause.clause}.",
        _WANDERING_REMEDY if straggler.pattern == "wandering" else cause.remedy,
        whole(straggler.lost_ps),
        [
            Evidence("Pattern", straggler.pattern, "text"),
            Evidence("Behind a typical host", whole(straggler.late_ps)),
            Evidence("Typical host", grid.hosts[pair[1]], "text"),
            *cause.evidence,
        ],
        {"view": "pod", "host": name},
        explains,
        precedes=("exposed-collectives", "idle-device"),
    )


def _slow_core(standing: Standing, straggler: Straggler) -> str | None:
    """The core that is slow, where the host's others are not."""
    grid = standing.grid
    cores = grid.cores_of(straggler.host)
    typical = grid.parts_ps[COMPUTE, grid.typical_beside(straggler.host)]
    more = np.nan_to_num(mean_known((cores.parts_ps[COMPUTE] - typical)[:, straggler.steps], 1))
    alone = len(more) > 1 and more.max() > _ONE_CORE_OVER_HOST * abs(more.mean())
    return cores.names[int(more.argmax())] if alone else None


def _op_times(host: Host, compute_ps: float) -> dict[tuple[str, str], float]:
    """Per step. Captures differ in length, so each op gets its share of a step's compute."""
    collectives = host.table(collective_ops)
    moving = {*collectives["name"].to_pylist(), *collectives["done"].to_pylist()}
    ops = host.table(op_times)
    modules = program_names(ops["module"]).to_pylist()
    times: dict[tuple[str, str], float] = {}
    for module, name, time in zip(
        modules, ops["name"].to_pylist(), ops["self_ps"].to_pylist(), strict=True
    ):
        if time and name not in moving:
            times[module, name] = times.get((module, name), 0) + time
    total = sum(times.values())
    return {key: time / total * compute_ps for key, time in times.items()}


def _slow_ops(hosts: list[Host], compute_ps: Floats, core: str | None) -> _Cause:
    own_ps, typical_ps = compute_ps.tolist()
    evidence = [
        Evidence("Its compute", round(own_ps)),
        Evidence("Typical compute", round(typical_ps)),
    ]
    ratio = own_ps / typical_ps if typical_ps else 1.0
    by = f"{ratio:.1f} times as long" if ratio >= 2 else f"{format_share(ratio - 1)} longer"
    clause = f"its ops take {by}" if ratio > 1 else "its ops take longer"
    if core:
        clause = f"its ops on `{core}` take longer"
        evidence.append(Evidence("Slow core", core, "text"))
    if len(hosts) == 2 and not any(host.facts.incomplete for host in hosts):
        own, typical = _op_times(hosts[0], own_ps), _op_times(hosts[1], typical_ps)
        more = sorted(
            ((time - typical.get(key, 0), key[1]) for key, time in own.items()), reverse=True
        )
        worst = [(name, time) for time, name in more[:_OPS_NAMED] if time > max(more[0][0] / 10, 0)]
        evidence += [Evidence(f"Extra in {name}", round(time)) for name, time in worst]
        if worst:
            clause += ", most of all " + ", ".join(
                f"`{name}` (+{format_time(time)})" for name, time in worst
            )
    return _Cause(clause, _SLOW_OPS_REMEDY, evidence, core=core)


def _by_cause(host: Host) -> dict[Cause, float]:
    times = dict.fromkeys(Cause, 0.0)
    for row in host.table(usual_step_of_host).to_pylist():
        times[Cause(row["cause"])] += row["mean_ps"]
    return times


def _slow_host(hosts: list[Host], more_ps: Floats, step_ps: float, is_rare: bool) -> _Cause:
    cause = Cause.LOADING if more_ps[INPUT] > more_ps[IDLE] else Cause.UNEXPLAINED
    chain, typical_ps, extra_ps = [], 0.0, round(more_ps[INPUT] + more_ps[IDLE])
    if len(hosts) == 2 and len(own_habits := hosts[0].table(habits)):
        own, typical = (_by_cause(host) for host in hosts)
        cause = max(_DOING, key=lambda each: own[each] - typical[each])
        if own[cause] <= typical[cause]:
            cause = Cause.UNEXPLAINED
        spots = own_habits["spots"][0].as_py()
        chain, typical_ps = next(s["chain"] for s in spots if s["cause"] == cause), typical[cause]
    if is_rare and (slow := hosts[0].table(slow_steps).to_pylist()) and slow[0]["chain"]:
        chain = slow[0]["chain"]
        cause = Cause.LOADING if names.is_loading(chain) else Cause.HOST_CODE
    doing, rules = _DOING[cause]
    where = f": {names.path_of(chain)}" if chain else ""
    return _Cause(
        f"it loses the time on the host, in {doing}{where}",
        _SLOW_HOST_REMEDY,
        [Evidence("Extra time without device work", extra_ps)],
        # What holds up every host is a finding of its own.
        rules if typical_ps < thresholds.WAIT_SHARE * step_ps else (),
    )
