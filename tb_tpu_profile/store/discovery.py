"""Finding the runs under a log directory, and the files of one run as they are now."""

import contextlib
from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.errors import NotFoundError, ProfileError
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.readers import capture_notes, formats, maxtext_folders
from tb_tpu_profile.readers.formats import Format
from tb_tpu_profile.readers.unreadable.foreign import UNREMARKABLE
from tb_tpu_profile.store import archives, filesystems, grouping
from tb_tpu_profile.store.folders import Folder, list_folder, walk
from tb_tpu_profile.store.grouping import ALL_HOSTS
from tb_tpu_profile.store.recognition import LOOKS_TO_OPEN, Recognised, Recogniser
from tb_tpu_profile.store.run_files import RunFiles

INCOMPLETE_MARKER = ".incomplete"  # a bucket cannot rename, so a capture marks its folder instead
_UNFINISHED = "A capture is being saved here, or was interrupted."


class Listing(Struct):
    runs: list[RunFiles] = field(default_factory=list)  # newest first
    folder_count: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)  # path and reason


def find_runs(logdir: str, explain: bool = False) -> Listing:
    """`logdir` may also be a run's folder or a single file. `explain` fills in `skipped`."""
    from tb_tpu_profile.store import joining

    logdir = filesystems.normalise(logdir)
    if run := _named_run(logdir):
        return Listing([run])
    listing = Listing()
    recogniser = Recogniser((lambda *both: listing.skipped.append(both)) if explain else None)
    for folder in walk(logdir):
        listing.folder_count += 1
        if folder.problem:
            recogniser.skip(folder.path, folder.problem)
        elif _is_unfinished(folder):
            recogniser.skip(folder.path, _UNFINISHED)
        elif folder.files or folder.broken_links:
            listing.runs += _runs_in(folder, recogniser)
    listing.runs += joining.joined_runs(listing.runs, Recogniser())
    listing.runs = _with_distinct_names(_without_companions(listing.runs))
    listing.runs.sort(key=lambda run: (run.recorded, run.name), reverse=True)
    return listing


def find_run(path: str) -> RunFiles:
    """The run in this file or folder, or else the newest one below it."""
    path = filesystems.normalise(path)
    if run := _named_run(path):
        return run
    folder = list_folder(path)
    if "plugins" not in folder.subfolders:
        for run in _runs_in(folder, Recogniser()):
            if run.path == path and run.host_files:
                return refresh(run)
    for run in sorted(find_runs(path).runs, key=lambda run: not run.host_files):
        with contextlib.suppress(NotFoundError):  # a closer look may part what a listing joined
            return refresh(run)
    skipped = sorted(find_runs(path, explain=True).skipped)
    told = [f"{filesystems.split(at)[1]}: {why}" for at, why in skipped if why not in UNREMARKABLE]
    advice = "`tb-tpu-profile doctor` says why."
    raise NotFoundError(" ".join([f"No profile was found in {path}.", *told[:1], advice]))


def refresh(run: RunFiles) -> RunFiles:
    """The same run after files were added, replaced or removed."""
    if run.path != run.folder:
        current = _named_run(run.path)
    else:
        found, known = _opened_runs(list_folder(run.path)), {file.path for file in run.files}
        # If a second cycle has made it two runs, the newer stands for it.
        is_parted = any(file.path in known for other in found for file in other.files)
        heirs = (other for other in found if other.path == run.path or is_parted)
        current = max(heirs, key=lambda r: (r.path == run.path, r.recorded), default=None)
    if current is None:
        raise NotFoundError(f"{run.path} no longer holds a profile.")
    return replace(current, name=run.name, recorded=run.recorded)


def _is_unfinished(folder: Folder) -> bool:
    """A capture that may not delete its marker writes its notes, last of all."""
    return INCOMPLETE_MARKER in folder.files and capture_notes.FILE_NAME not in folder.files


def _runs_in(
    folder: Folder, recogniser: Recogniser, companions: list[Recognised] | None = None
) -> list[RunFiles]:
    found = recogniser.recognise(
        folder, not folder.parts or grouping.is_session_folder(folder.path)
    )
    return grouping.group_runs(folder, found, companions) if found else []


def _opened_runs(folder: Folder) -> list[RunFiles]:
    if _is_unfinished(folder):
        message = f"{_UNFINISHED} Some hosts may be missing."
        folder.notices.append(Notice("unfinished-file", message, file=encodable(folder.path)))
    return _runs_in(folder, Recogniser(looks=LOOKS_TO_OPEN), _companions(folder.path))


def _named_run(path: str) -> RunFiles | None:
    """None for a folder."""
    try:
        identity = archives.identify(path)
    except NotFoundError:
        if path.endswith(ALL_HOSTS):
            return _joined_run(path)
        raise
    if identity is None:
        return None
    above, name = filesystems.split(path)
    folder, reasons = Folder(above, files={name: identity}, is_one_file=True), []
    found = Recogniser(lambda _, why: reasons.append(why)).recognise(folder, True)
    if found and found[0].format.owner != "note":
        found += [*_brought_along(found[0], above), *_companions(above)]
        if kept := grouping.arrange(folder, found, is_opened=False):
            return grouping.make_run(encodable(name), path, folder, kept)
    why = " ".join(reasons) or "It is a note on the profiles beside it. Open its folder."
    raise ProfileError(f"{path} cannot be opened. {why}")


def _joined_run(path: str) -> RunFiles:
    """The run that the file or folder named in `path` is part of."""
    from tb_tpu_profile.store import joining

    start = path.removesuffix(ALL_HOSTS)
    parent, first = filesystems.split(start)
    above = list_folder(parent)
    for run in _opened_runs(above) if first in above.files else ():
        if any(file.path == start for file in run.files):
            return replace(run, path=path)
    when, runs = grouping.session_time(first), []
    for name in above.subfolders:
        time = grouping.session_time(name)
        if when is None or time is None or abs(time - when) > 3 * joining.LONGEST_SECONDS:
            continue
        with contextlib.suppress(NotFoundError):
            if not _is_unfinished(folder := list_folder(filesystems.join(parent, name))):
                runs += _opened_runs(folder)
    for parts in joining.captures(runs, Recogniser(looks=LOOKS_TO_OPEN)):
        if parts[1:] and any(part.path == start for part in parts):
            return replace(joining.join(parts), path=path, folder=start)
    raise NotFoundError(f"{path} does not exist: no folder beside {first} is of the same job.")


def _found_in(folder: Folder, wanted: Callable[[Format], bool]) -> list[Recognised]:
    """Opens no file that cannot be of a wanted format."""

    def may_be(name: str) -> bool:
        match = formats.by_file_name(name)
        return any(map(wanted, match[:1] if match else formats.suggested_by(name)))

    if not any(format.found_beside for format in filter(wanted, formats.FORMATS)):
        folder.files = {name: it for name, it in folder.files.items() if may_be(name)}
    return [item for item in Recogniser().recognise(folder, False) if wanted(item.format)]


def _brought_along(item: Recognised, folder: str) -> list[Recognised]:
    """What a named file cannot do without, and the notes on its folder."""
    try:
        listed = list_folder(folder)
    except ProfileError:
        return []
    if item.format.owner == "host":
        listed.files = {
            name: identity
            for name, identity in listed.files.items()
            if (match := formats.by_file_name(name))
            and (match[0].owner != "host" or match[1] == item.host)
        }
    found = _found_in(listed, lambda f: f.name in item.format.brings or f.owner == "note")
    return [other for other in found if other.file.path != item.file.path]


def _owner(folder: str) -> str | None:
    """The TensorBoard run folder whose `plugins/profile` holds this one."""
    if not grouping.is_session_folder(folder):
        return None
    for _ in range(3):
        folder = filesystems.split(folder)[0]
    return folder


def _companions(folder: str) -> list[Recognised]:
    """What lies beside `plugins`, or in Keras's `train` there, and belongs to each capture."""
    found: list[Recognised] = []
    with contextlib.suppress(ProfileError):
        if owner := _owner(folder):
            found += _found_in(listed := list_folder(owner), _is_companion)
            if "train" in listed.subfolders:
                found += _found_in(list_folder(filesystems.join(owner, "train")), _is_companion)
            found += _maxtext_logs(listed)
    return found


def _maxtext_logs(owner: Folder) -> list[Recognised]:
    above, name = filesystems.split(owner.path)
    if maxtext_folders.is_periodic_capture(name):
        owner, (above, name) = list_folder(above), filesystems.split(above)
    inner = maxtext_folders.log_folder(owner.subfolders, filesystems.split(above)[1])
    if inner in (None, "train"):
        return []
    listed = list_folder(filesystems.join(owner.path, str(inner)))
    return _found_in(listed, lambda format: format.name == "maxtext")


def _is_companion(format: Format) -> bool:
    return format.beside_plugins


def _without_companions(runs: list[RunFiles]) -> list[RunFiles]:
    if not any(run.shared for run in runs):
        return runs
    owners = {owner for run in runs if (owner := _owner(run.folder))}
    owners |= {filesystems.join(owner, "train") for owner in owners}
    return [
        run
        for run in runs
        if run.path not in owners or not all(file.format.beside_plugins for file in run.files)
    ]


def _with_distinct_names(runs: list[RunFiles]) -> list[RunFiles]:
    """`a/b` and `a/plugins/profile/b` would share a name; the second keeps it."""
    if len({run.name for run in runs}) == len(runs):
        return runs
    taken: dict[str, RunFiles] = {}
    for run in sorted(runs, key=lambda run: (not grouping.is_session_folder(run.path), run.path)):
        name, number = run.name, 1
        while name in taken:
            number += 1
            name = f"{run.name} ({number})"
        taken[name] = run if number == 1 else replace(run, name=name)
    return list(taken.values())
