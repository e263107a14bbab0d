"""Finding the runs under a log directory, and the files of one run as they are now."""

import contextlib
import dataclasses
import re
from dataclasses import dataclass, field

from tb_tpu_profile.model.errors import NotFoundError, ProfileError
from tb_tpu_profile.readers import formats
from tb_tpu_profile.store import filesystems, grouping, joining
from tb_tpu_profile.store.folders import Folder, list_folder, walk
from tb_tpu_profile.store.recognition import Recognised, Recogniser
from tb_tpu_profile.store.run_files import RunFiles

INCOMPLETE_MARKER = ".incomplete"  # a bucket cannot rename, so a capture marks its folder instead
_SMDEBUG_CLOCK = re.compile(r"_(\d{16})_\d{16}\.metadata$")


@dataclass
class Listing:
    runs: list[RunFiles] = field(default_factory=list)  # newest first
    folder_count: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)  # path and reason


def find_runs(logdir: str, explain: bool = False) -> Listing:
    """`logdir` may also be a run's folder or a single file. `explain` fills in `skipped`."""
    logdir = filesystems.normalise(logdir)
    if _is_joined(logdir):
        return Listing([_joined_run(logdir)])
    if filesystems.identify(logdir) is not None:
        return Listing([_run_of_file(logdir)])
    listing = Listing()

    def skip(path: str, why: str) -> None:
        if explain:
            listing.skipped.append((path, why))

    recogniser = Recogniser(skip if explain else None)
    for folder in walk(logdir):
        listing.folder_count += 1
        if folder.problem:
            skip(folder.path, folder.problem)
        elif INCOMPLETE_MARKER in folder.files:
            skip(folder.path, "A capture is being saved here, or was interrupted.")
        elif folder.files:
            listing.runs += _runs_in(folder, recogniser)
    listing.runs += joining.joined_runs(listing.runs)
    listing.runs = _with_distinct_names(_without_attached_metrics(listing.runs))
    listing.runs.sort(key=lambda run: (run.recorded, run.name), reverse=True)
    return listing


def find_run(path: str) -> RunFiles:
    """The run in this file or folder, or else the newest one below it."""
    path = filesystems.normalise(path)
    if _is_joined(path):
        return _with_companions(_joined_run(path))
    if filesystems.identify(path) is not None:
        return _with_companions(_run_of_file(path))
    folder = list_folder(path)
    own = [run for run in _runs_in(folder, Recogniser()) if run.path == path and run.host_files]
    if own and "plugins" not in folder.subfolders:
        return _with_companions(own[0])
    runs = find_runs(path).runs
    if not runs:
        raise NotFoundError(f"No profile was found in {path}. `tb-tpu-profile doctor` says why.")
    return refresh(next((run for run in runs if run.host_files), runs[0]))


def refresh(run: RunFiles) -> RunFiles:
    """The same run after files were added, replaced or removed."""
    if run.path == run.folder + joining.SUFFIX:
        current = _joined_run(run.path)
    elif run.path != run.folder:
        current = _run_of_file(run.path)
    else:
        found = _runs_in(list_folder(run.folder), Recogniser())
        if not (same := [other for other in found if other.path == run.path]):
            raise NotFoundError(f"{run.path} no longer holds a profile.")
        current = same[0]
    return _with_companions(dataclasses.replace(current, name=run.name, recorded=run.recorded))


def _runs_in(folder: Folder, recogniser: Recogniser) -> list[RunFiles]:
    is_root = not folder.parts
    found = recogniser.recognise(folder, is_root or grouping.is_session_folder(folder.path))
    if not found:
        return []
    name = grouping.run_name(folder.parts) or filesystems.split(folder.path)[1] or "."
    return grouping.group_runs(folder.path, name, found, is_root)


def _is_joined(path: str) -> bool:
    if not path.endswith(joining.SUFFIX):
        return False
    try:
        filesystems.identify(path)
    except NotFoundError:
        return True
    return False


def _joined_run(path: str) -> RunFiles:
    """The capture that the folder named in `path` is part of."""
    parent, first = filesystems.split(path.removesuffix(joining.SUFFIX))
    when, runs = grouping.session_time(first), []
    for name in list_folder(parent).subfolders:
        time = grouping.session_time(name)
        if when is None or time is None or abs(time - when) > 3 * joining.LONGEST_SECONDS:
            continue
        with contextlib.suppress(NotFoundError):
            folder = list_folder(filesystems.join(parent, name))
            if INCOMPLETE_MARKER not in folder.files:
                runs += [run for run in _runs_in(folder, Recogniser()) if run.host_files]
    for parts in joining.captures(runs):
        if any(part.name == first for part in parts):
            folder_path = filesystems.join(parent, first)
            return dataclasses.replace(joining.join(parts), path=path, folder=folder_path)
    raise NotFoundError(f"{path} does not exist.")


def _run_of_file(path: str) -> RunFiles:
    folder_path, name = filesystems.split(path)
    alone = Folder(folder_path, files={name: filesystems.identify(path)})
    reasons: list[str] = []
    found = Recogniser(lambda _, why: reasons.append(why)).recognise(alone, expects_profiles=True)
    if not found:
        raise ProfileError(f"{path} cannot be opened. {' '.join(reasons)}")
    return grouping.make_run(name, path, folder_path, found + _siblings(found[0], folder_path))


def _siblings(item: Recognised, folder_path: str) -> list[Recognised]:
    """What a named file cannot do without: a trace to fall back on, or its tracer report."""
    format_name = item.file.format_name
    try:
        if format_name.startswith("tracer_"):
            found = Recogniser().recognise(list_folder(folder_path), expects_profiles=False)
            return [o for o in found if o.file.format_name.startswith("tracer_") and o != item]
        if format_name not in ("xplane", "riegeli", "tracetable"):
            return []
        folder = list_folder(folder_path)
    except ProfileError:
        return []
    folder.files = {
        name: identity
        for name, identity in folder.files.items()
        if (match := formats.by_file_name(name))
        and match[1] == item.prefix
        and match[0].name in ("chrome", "trace")
    }
    return Recogniser().recognise(folder, expects_profiles=False)


def _owner(run: RunFiles) -> str | None:
    """The TensorBoard run folder whose `plugins/profile` holds this run."""
    if not grouping.is_session_folder(run.folder):
        return None
    folder = run.folder
    for _ in range(3):
        folder = filesystems.split(folder)[0]
    return folder


def _with_companions(run: RunFiles) -> RunFiles:
    """Adds what lies beside `plugins`: metrics in event files, and smdebug's clock."""
    owner = _owner(run)
    if owner is None:
        return run
    with contextlib.suppress(ProfileError):
        folder = list_folder(owner)
        if clocks := [match[1] for name in folder.files if (match := _SMDEBUG_CLOCK.search(name))]:
            hosts = (host._replace(wall_ns=int(min(clocks)) * 1000) for host in run.host_files)
            run = dataclasses.replace(run, host_files=tuple(hosts))
        folders = [folder]
        if "train" in folder.subfolders:
            folders.append(list_folder(filesystems.join(owner, "train")))
        for folder in folders:
            folder.files = {name: it for name, it in folder.files.items() if "tfevents" in name}
            found = Recogniser().recognise(folder, expects_profiles=False)
            metrics = (item.file for item in found if item.file.format_name == "metrics")
            run = dataclasses.replace(run, shared=(*run.shared, *metrics))
    return run


def _without_attached_metrics(runs: list[RunFiles]) -> list[RunFiles]:
    if not any(run.shared for run in runs):
        return runs
    owners = {owner for run in runs if (owner := _owner(run))}
    owners |= {filesystems.join(owner, "train") for owner in owners}
    return [
        run
        for run in runs
        if run.path not in owners or any(file.format_name != "metrics" for file in run.files)
    ]


def _with_distinct_names(runs: list[RunFiles]) -> list[RunFiles]:
    """`a/b` and `a/plugins/profile/b` would share a name; the second keeps it."""
    taken: dict[str, RunFiles] = {}
    for run in sorted(runs, key=lambda run: (not grouping.is_session_folder(run.path), run.path)):
        name, number = run.name, 1
        while name in taken:
            number += 1
            name = f"{run.name} ({number})"
        taken[name] = run if number == 1 else dataclasses.replace(run, name=name)
    return list(taken.values())
