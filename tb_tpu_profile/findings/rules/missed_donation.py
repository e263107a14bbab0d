"""A program returns new state beside the old, so both take memory."""

from collections import defaultdict

import pyarrow as pa

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.memory import is_tight
from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.units import counted, format_bytes, format_share
from tb_tpu_profile.tables import thresholds

_NAMED = 3
_IN_JAX = (
    "If the caller no longer needs the old value, donate it: `jax.jit(step, donate_argnames=({}))`,"
    " and keep only what the call returns."
)
_ELSEWHERE = (
    "If the caller no longer needs the old values, donate them: `donate_argnums` in JAX, or updates"
    " in place before `torch_xla.sync()` in PyTorch/XLA."
)
_IN_VAIN = (
    "Return it with the type, shape and sharding that it came in with: cast the update, or give"
    " `jax.jit` the argument's sharding as `out_shardings`."
)


def check(profile: Profile) -> Outcome:
    if not profile.module_names:
        return NotChecked("This run has no HLO.")
    from tb_tpu_profile.tables.memory.donation import undonated
    from tb_tpu_profile.tables.memory.leaves import least_bytes
    from tb_tpu_profile.tables.ops.choosing import main_modules

    modules = [module for module in main_modules(profile) if len(module)]
    if not modules:
        return NotChecked("The run's main programs have no readable HLO.")
    module = max(modules, key=lambda each: sum(leaf.bytes for leaf in undonated(each)))
    leaves, whole, fit = undonated(module), max(least_bytes(module), 1), None
    size = sum(leaf.bytes for leaf in leaves)
    if size >= thresholds.PEAK_SHARE * whole:  # only then is the plan worth reading
        from tb_tpu_profile.tables.memory.programs import tightest_fit

        fit = tightest_fit(profile)
        whole = max(fit.needed_bytes if fit else 0, whole)
    if size < thresholds.PEAK_SHARE * whole:
        return Passed("No large argument is updated without being donated.")
    in_vain = 2 * sum(leaf.bytes for leaf in leaves if leaf.in_vain) > size

    paths = [leaf.path or f"parameter {leaf.number}" for leaf in leaves]
    by_root: dict[str, list[int]] = defaultdict(list)
    for place, root in enumerate(names.roots(pa.array(paths)).to_pylist()):
        by_root[root].append(place)
    sizes = {
        names.common_path(paths[place] for place in own): sum(leaves[place].bytes for place in own)
        for own in by_root.values()
    }
    largest = sorted(sizes, key=lambda path: -sizes[path])
    named = [f"`{path}`" for path in largest[:_NAMED]]
    named += [counted(len(largest) - _NAMED, "more argument")] if largest[_NAMED:] else []
    listed = " and ".join(filter(None, (", ".join(named[:-1]), named[-1])))
    amount = f"up to {format_bytes(size)}"
    if fit and not fit.is_least:
        amount += f", {format_share(size / whole)} of the {format_bytes(whole)} that it needs"
    fault = (
        "is given {} as donated, but no result can reuse it"
        if in_vain
        else "updates {} without donation"
    )
    keywords = (
        "".join(f"{root!r}, " for root in by_root).strip().removesuffix("," * (len(by_root) > 1))
    )
    remedy = _IN_JAX.format(keywords) if all(map(str.isidentifier, by_root)) else _ELSEWHERE
    return [
        Finding(
            "missed-donation",
            "warning" if is_tight(profile) else "info",
            ", ".join(largest[:_NAMED]),
            f"`{module.name}` {fault.format(listed)}, which costs {amount}.",
            _IN_VAIN if in_vain else remedy,
            evidence=[Evidence(path, sizes[path], "bytes") for path in largest[:_NAMED]],
            link={"view": "memory-viewer", "module": module.name},
            recoverable_bytes=size,
        )
    ]
