"""Each run's step time and verdict, kept so that a list of runs can show them without reading any.

There is one tiny file per run, in the cache. It counts only while the run's files are the same.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.run_files import RunFiles

MOST_KEPT = 1000


class Headline(msgspec.Struct):
    step_ps: int | None
    verdict: str
    version: str


def remember(run: RunFiles, step_ps: int | None, verdict: str) -> None:
    cache = Cache()
    folder = _folder(cache)
    data = msgspec.json.encode(Headline(step_ps, _encodable(verdict), _version(cache, run)))
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(data)
        os.replace(file.name, folder / _file_name(run))
        if len(entries := list(os.scandir(folder))) > MOST_KEPT:
            entries.sort(key=lambda entry: entry.stat().st_mtime_ns)
            for entry in entries[:-MOST_KEPT]:
                os.unlink(entry.path)


def recall(runs: Iterable[RunFiles]) -> dict[str, Headline]:
    """By run name. A run that was never read costs no call to the file system."""
    cache, found = Cache(), {}
    folder = _folder(cache)
    try:
        kept = set(os.listdir(folder))
    except OSError:
        return {}
    for run in runs:
        if (name := _file_name(run)) in kept:
            with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                headline = msgspec.json.decode((folder / name).read_bytes(), type=Headline)
                if headline.version == _version(cache, run):
                    found[run.name] = headline
    return found


def _folder(cache: Cache) -> Path:
    return cache.folder.with_name("headlines")


def _file_name(run: RunFiles) -> str:
    return hashlib.sha256(run.path.encode(errors="replace")).hexdigest()[:32]


def _version(cache: Cache, run: RunFiles) -> str:
    # A listing does not attach the event files beside a run, as opening it does.
    return cache.key([file for file in run.files if file.format_name != "metrics"] or run.files)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
