"""What the names of the user's own spans and Python frames say, and how to quote them."""

import re
import sys
from collections.abc import Sequence

from msgspec import Struct

from tb_tpu_profile.meaning.labels import has_sign
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.step_names import is_keras_step
from tb_tpu_profile.model.patterns import regex

_XLA_FRAME = regex(r"\$(?:(?P<file>\S+\.py):(?P<line>\d+)|(?P<module>\S+)) (?P<function>.+)")
_PYTORCH_FRAME = regex(r"(?P<folder>.*/)?(?P<file>[^/]+\.py)\((?P<line>\d+)\): (?P<function>.+)")
_LIBRARY_FOLDER = regex(r"^(torch|numpy)/|(site|dist)-packages/")

# A frame names its file, but not the package: these are asyncio's and concurrent.futures'.
_OF_STANDARD_PACKAGES = {"base_events", "events", "runners", "futures", "locks", "_base", "thread"}
# Where a thread waits for a pool, and the call that the user wrote to get there.
_POOL_WAITS = {
    ("_base.py", "result_iterator"): "Executor.map",
    ("_base.py", "result"): "Future.result",
    ("_base.py", "as_completed"): "futures.as_completed",
    ("_base.py", "wait"): "futures.wait",
    ("pool.py", "next"): "Pool.imap",
    ("pool.py", "map"): "Pool.map",
    ("pool.py", "get"): "AsyncResult.get",
}
_QUEUE_WAIT = regex(r"\$queues?\.py:\d+ get$")


def _words(stems: str) -> re.Pattern[str]:
    return regex(rf"(?<![a-z])({stems})")


_LOADING = _words(
    "load|read(?!y|out)|fetch|prefetch|batch(?!_?norm)|minibatch|data(?!base)|input|next|decod"
    "|augment|tokeni|pre_?proc|collat|pipeline|pars|example|shard|shuffl|feed(?!_?(forward|back))"
    "|ingest|download|getitem|sampler|iter(ator)?(?![a-z])"
)
_SAVING = _words("checkpoint|ckpt|save|saving|snapshot")
_EVALUATING = _words("eval(?!uate_gr)|valid|export")
_PASSES = _words("forward|backward|optimi[sz]er")
# What these make depends on the step before, so it cannot be fetched ahead.
_FEEDING_BACK = _words(
    "adam|sgd|l?bfgs|optimi[sz]|env(ironment)?s?(?![a-z])|simulat|rollout|^step$"
)
_REPORTING = _words(
    "log(?!it)|metric|summar|writ|print|report|plot|callback|hook|upload|post_?proc|bookkeep"
    "|gc(?![a-z])|wandb|tqdm|progress|monitor|flush|dashboard|tensorboard|mlflow|notif|telemetr"
    "|send|emit|push|publish|dump|track|visuali|render|accuracy|stat(istic)?s(?![a-z])"
)
_OF_THE_MODEL = _words("(grad(ient)?s?|weights|param(eter)?s|loss(es)?)(?![a-z])")


class _Frame(Struct, frozen=True):
    function: str
    file: str | None
    line: str | None
    is_library: bool


def _frame(name: str) -> _Frame | None:
    if found := _XLA_FRAME.fullmatch(name):
        module, file = found["module"], found["file"]
        function = found["function"]
        if module and not module.startswith("<"):
            function = f"{module}.{function}"
        foreign = not file or has_sign(name, Sign.LIBRARY_FRAME)
    elif found := _PYTORCH_FRAME.fullmatch(name):
        function, file = found["function"], found["file"]
        foreign = _LIBRARY_FOLDER.search(found["folder"] or "") is not None
    else:
        return None
    if call := _POOL_WAITS.get((file or "", function)):
        return _Frame(call, None, None, True)
    stem = (file or "").removesuffix(".py")
    standard = stem in sys.stdlib_module_names or stem in _OF_STANDARD_PACKAGES
    return _Frame(function, file, found["line"], foreign or standard)


def is_frame(name: str) -> bool:
    return _frame(name) is not None


def is_library(name: str) -> bool:
    frame = _frame(name)
    return frame is not None and frame.is_library


def short(name: str) -> str:
    return frame.function if (frame := _frame(name)) else name


def described(name: str) -> str:
    frame = _frame(name)
    place = f" ({frame.file}:{frame.line})" if frame and frame.file else ""
    return f"`{short(name)}`{place}"


def telling(chain: Sequence[str]) -> list[str]:
    """Of nested spans, outermost first, up to three that a user will know. They end where a
    library begins."""
    own = next((at for at, name in enumerate(chain) if is_library(name)), len(chain))
    # An annotation is the user's own, also inside a library or a file that is named like one.
    chain = [*chain[:own], *(name for name in chain[own:] if not is_frame(name))] or chain[:1]
    annotations = [name for name in chain if not is_frame(name)]
    # A function that only opens an annotation of its own name adds nothing to it.
    kept = [name for name in chain if not is_frame(name) or short(name) not in annotations]
    wanted = [*annotations[:2], *kept[-1:], *kept]
    chosen = list(dict.fromkeys(wanted))[:3]
    return [name for name in kept if name in chosen]


def chief(chain: Sequence[str]) -> str:
    """An annotation was named on purpose, so it comes before a function."""
    function = next((name for name in chain if not waits_for_a_thread(name)), chain[0])
    return next((name for name in chain if not is_frame(name)), function)


def subject_of(chain: Sequence[str]) -> str:
    return short(chief(chain))


def path_of(chain: Sequence[str]) -> str:
    return " → ".join(map(described, chain))


def _says(words: re.Pattern[str], name: str) -> bool:
    return words.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", short(name)).lower()) is not None


def is_saving(name: str) -> bool:
    return _says(_SAVING, name)


def is_occasional(name: str) -> bool:
    """A checkpoint or an evaluation."""
    return is_saving(name) or _says(_EVALUATING, name)


def is_sleep(name: str) -> bool:
    return short(name) == "time.sleep"


def waits_for_a_thread(name: str) -> bool:
    return short(name) in _POOL_WAITS.values() or _QUEUE_WAIT.match(name) is not None


def is_a_pass(name: str) -> bool:
    return _says(_PASSES, name)


def is_loading(chain: Sequence[str]) -> bool | None:
    """Whether nested spans load input, going by the outermost name that says. None if none does."""
    for name in chain:
        # Neither `one_step_on_data` nor `fetch_gradients` loads any.
        if is_keras_step(name) or _says(_OF_THE_MODEL, name):
            return False
        if _says(_REPORTING, name) or (is_occasional(name) and "load" not in name.lower()):
            return False
        if (
            _says(_LOADING, name)
            or _QUEUE_WAIT.match(name)
            or re.match(r"\$\w*(data|loader)", name)
        ):
            return True
    feeds_back = any(_says(_FEEDING_BACK, name) for name in chain)
    return False if feeds_back or any(map(is_sleep, chain[:1])) else None
