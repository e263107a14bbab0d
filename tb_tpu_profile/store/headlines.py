"""Each run's step time and verdict, kept so that a list of runs can show them without reading any.

There is one tiny entry per run. It counts only while the run's files are the same.
"""

import contextlib
import os
from collections.abc import Iterable

import msgspec

from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.store.cache import Cache, digest
from tb_tpu_profile.store.run_files import RunFiles

_MOST_BYTES = 256 << 10  # about a thousand


class Headline(msgspec.Struct):
    step_ps: int | None
    verdict: str
    version: str


def remember(run: RunFiles, step_ps: int | None, verdict: str) -> None:
    cache = _cache()
    data = msgspec.json.encode(Headline(step_ps, encodable(verdict), _version(cache, run)))
    if cache.get(_key(run)) != data:
        cache.put(_key(run), data)


def recall(runs: Iterable[RunFiles]) -> dict[str, Headline]:
    """By run name. A run that was never read costs no call to the file system."""
    cache, found = _cache(), {}
    try:
        kept = set(os.listdir(cache.folder))
    except OSError:
        return {}
    for run in runs:
        if (key := _key(run)) in kept and (data := cache.get(key)):
            with contextlib.suppress(msgspec.DecodeError):
                headline = msgspec.json.decode(data, type=Headline)
                if headline.version == _version(cache, run):
                    found[run.name] = headline
    return found


def _cache() -> Cache:
    """Apart from the index, whose large entries would push these out."""
    return Cache("headlines", _MOST_BYTES)


def _key(run: RunFiles) -> str:
    return digest(run.path)


def _version(cache: Cache, run: RunFiles) -> str:
    # A listing does not attach the files beside `plugins`, as opening a run does.
    return cache.key([file for file in run.files if not file.format.beside_plugins] or run.files)
