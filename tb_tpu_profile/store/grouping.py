"""Sorting one folder's profile files into hosts and runs."""

import contextlib
import datetime
import functools
import re
from collections import defaultdict

from tb_tpu_profile.readers.formats import FORMATS
from tb_tpu_profile.store.recognition import Recognised
from tb_tpu_profile.store.run_files import HostFiles, ProfileFile, RunFiles

UNNAMED_HOST = "unnamed"
_PROFILE_FOLDER = ("plugins", "profile")
_SESSION_TIME = re.compile(r"(\d{4})[-_](\d\d)[-_](\d\d)[-_T ](\d\d)[-_:](\d\d)[-_:](\d\d)")
_SMDEBUG_TIMELINE = re.compile(r"\d{16,19}_.*timeline$")
_FORMAT_ORDER = {format.name: place for place, format in enumerate(FORMATS)}


@functools.lru_cache(maxsize=1 << 15)
def is_session_folder(path: str) -> bool:
    return tuple(path.replace("\\", "/").rsplit("/", 3)[-3:-1]) == _PROFILE_FOLDER


def run_name(parts: tuple[str, ...]) -> str:
    """`a/plugins/profile/b` is called `a/b`, as in XProf."""
    if parts[-3:-1] == _PROFILE_FOLDER:
        parts = (*parts[:-3], parts[-1])
    return "/".join(parts)


def group_runs(
    folder: str, name: str, found: list[Recognised], inside_root: bool
) -> list[RunFiles]:
    """The files of a folder are one run, except that loose traces are each a run of their own."""
    loose = [] if is_session_folder(folder) else list(filter(_stands_alone, found))
    runs = [
        make_run(
            item.file.name if inside_root else f"{name}/{item.file.name}",
            item.file.path,
            folder,
            [item],
        )
        for item in loose
    ]
    if rest := [item for item in found if not (loose and _stands_alone(item))]:
        runs.append(make_run(name, folder, folder, rest))
    return runs


def _stands_alone(item: Recognised) -> bool:
    return item.file.format_name == "chrome_by_content" and not _SMDEBUG_TIMELINE.match(item.prefix)


def make_run(name: str, path: str, folder: str, found: list[Recognised]) -> RunFiles:
    by_host: dict[str, list[ProfileFile]] = defaultdict(list)
    shared = []
    for file, prefix, _ in sorted(found, key=lambda item: _FORMAT_ORDER[item.file.format_name]):
        if file.format.shared:
            shared.append(file)
        else:
            by_host[prefix.replace(":", "_")].append(file)  # producers write a port either way
    unprefixed = by_host.pop("", [])
    if len(by_host) == 1:
        next(iter(by_host.values())).extend(unprefixed)
    elif unprefixed and not (by_host and all("perfetto" in file.name for file in unprefixed)):
        by_host[UNNAMED_HOST] = unprefixed
    hosts = (HostFiles(host, tuple(by_host[host])) for host in sorted(by_host, key=natural_order))
    recorded = session_time(name) or max(item.modified for item in found)
    return RunFiles(name, path, folder, tuple(hosts), tuple(shared), recorded)


@functools.lru_cache(maxsize=4096)  # a log directory has the same hosts over and over
def natural_order(name: str) -> tuple[tuple[int, str], ...]:
    """worker-2 comes before worker-10."""
    return tuple((len(p) if p.isdigit() else 0, p) for p in re.split(r"([0-9]+)", name))


def session_time(name: str) -> float | None:
    """Copying a folder changes its files' times but not its name."""
    return _time_in(name.rpartition("/")[2])


@functools.lru_cache(maxsize=1 << 15)  # a listing asks twice about each run
def _time_in(folder_name: str) -> float | None:
    if match := _SESSION_TIME.search(folder_name):
        year, month, day, hour, minute, second = map(int, match.groups())
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return datetime.datetime(year, month, day, hour, minute, second).timestamp()
    return None
