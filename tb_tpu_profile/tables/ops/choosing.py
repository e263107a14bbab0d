"""Which module a view shows."""

from msgspec import Struct

from tb_tpu_profile.model.errors import ProfileError, UnavailableError, UsageError
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.hlo.modules import by_work, readable_module
from tb_tpu_profile.tables.ops.totals import module_times

MAIN = 3  # a step may be a few programs, and each has to be read
_LEAST_TIME_SHARE = 0.02
HOW_TO_GET_HLO = (
    "Profiles of XLA programs (JAX, PyTorch/XLA, TensorFlow with `jit_compile=True`) carry it in "
    "their `*.xplane.pb`, but continuous ones do not. Otherwise run the job with "
    "`XLA_FLAGS=--xla_dump_to=DIR`, and open DIR or copy its `*after_optimizations*` files into "
    "the run's folder."
)


def without_hlo(profile: Profile) -> str | None:
    return None if profile.module_names else f"This run has no HLO. {HOW_TO_GET_HLO}"


class ModuleChoice(Struct):
    name: str
    time_ps: int | None
    has_hlo: bool


@remembered
def module_choices(profile: Profile) -> list[ModuleChoice]:
    """Modules that ran or have HLO, the one with most device time first, or else most FLOPs."""
    times, known = module_times(profile), set(profile.module_names)
    ranked = [] if any(times.get(name) for name in known) else by_work(profile)
    place = {name: number for number, name in enumerate(ranked)}
    names = sorted(
        known | times.keys(),
        key=lambda name: (-(times.get(name) or 0), place.get(name, len(place)), name),
    )
    return [ModuleChoice(name, times.get(name), name in known) for name in names]


def main_modules(profile: Profile, count: int = MAIN) -> list[HloModule]:
    """Those with most device time or, without times, most FLOPs."""
    choices = module_choices(profile)
    least = sum(choice.time_ps or 0 for choice in choices) * _LEAST_TIME_SHARE
    names = [c.name for c in choices if c.has_hlo and (c.time_ps or 0) >= least]
    return [module for name in names[:count] if (module := readable_module(profile, name))]


def choose_module(profile: Profile, asked: str | None) -> str:
    """`asked` may leave out the id: "jit_f" is the costliest module of that name."""
    if reason := without_hlo(profile):
        raise UnavailableError(reason)
    choices = module_choices(profile)
    if not asked:
        return next(choice.name for choice in choices if choice.has_hlo)
    names = [choice.name for choice in choices]
    if asked in names:
        return asked
    if similar := [name for name in names if name.rpartition("(")[0] == asked]:
        return similar[0]
    shown = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
    raise UsageError(f"This run has no module named {asked}. It has {shown}.")


def load_module(profile: Profile, name: str) -> tuple[HloModule | None, str | None]:
    """The module, or else why it cannot be shown. Other modules stay open to the user."""
    try:
        module = profile.module(name)
    except ProfileError as error:
        return None, str(error)
    if module is None:
        return None, f"{name} ran, but its HLO was not recorded. {HOW_TO_GET_HLO}"
    return module, None
