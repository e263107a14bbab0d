"""Listing the folders under a log directory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from tb_tpu_profile.store import filesystems
from tb_tpu_profile.store.filesystems import Identity

# Hidden folders include captures that are still being saved.
_NEVER_PROFILES = {"node_modules", "__pycache__", "site-packages"}


@dataclass(slots=True)
class Folder:
    path: str
    parts: tuple[str, ...] = ()  # below the log directory
    # A local file's identity is None until it is needed: most files are foreign.
    files: dict[str, Identity | None] = field(default_factory=dict)
    subfolders: list[str] = field(default_factory=list)
    problem: str | None = None

    def identity(self, name: str) -> Identity:
        identity = self.files[name]
        if identity is None:
            identity = filesystems.local_identity(os.stat(os.path.join(self.path, name)))
            self.files[name] = identity
        return identity


def _is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NEVER_PROFILES


def list_folder(url: str) -> Folder:
    with filesystems.translated_errors(url):
        if not filesystems.is_remote(url):
            return _scan(url, ())[0]
        filesystem, path = filesystems.resolve(url)
        filesystem.invalidate_cache()
        folder = Folder(url)
        for info in filesystem.ls(path, detail=True):
            name = info["name"].rstrip("/")[len(path) + 1 :]
            if name and info["type"] == "directory":
                folder.subfolders.append(name)
            elif name:
                folder.files[name] = filesystems.remote_identity(info)
        return folder


def walk(url: str) -> Iterator[Folder]:
    """Every folder once, parents first. One that cannot be read comes with its `problem`."""
    return _walk_remote(url) if filesystems.is_remote(url) else _walk_local(url)


def _scan(path: str, parts: tuple[str, ...]) -> tuple[Folder, set[str]]:
    """The folder, and which of its subfolders are links."""
    folder, links = Folder(path, parts), set()
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    folder.subfolders.append(entry.name)
                    if entry.is_symlink():
                        links.add(entry.name)
                elif entry.is_file():
                    folder.files[entry.name] = None
            except OSError:  # a link that points at itself
                continue
    return folder, links


def _walk_local(root: str) -> Iterator[Folder]:
    # Links wait until the real folders are done, so a run is listed under its real name.
    pending: list[tuple[str, tuple[str, ...], str]] = [(root, (), os.path.realpath(root))]
    linked: list[tuple[str, tuple[str, ...], str]] = []
    above_root = pending[0][2] + os.sep
    seen = set()
    while pending or linked:
        path, parts, real = pending.pop() if pending else linked.pop()
        if real in seen:
            continue
        seen.add(real)
        try:
            folder, links = _scan(path, parts)
        except OSError as error:
            if not parts:
                with filesystems.translated_errors(root):
                    raise
            yield Folder(path, parts, problem=f"The folder cannot be read: {error.strerror}.")
            continue
        yield folder
        for name in filter(_is_searched, folder.subfolders):
            child = os.path.join(path, name)
            if name not in links:
                pending.append((child, (*parts, name), f"{real}{os.sep}{name}"))
            elif not above_root.startswith(os.path.join(target := os.path.realpath(child), "")):
                linked.append((child, (*parts, name), target))


def _walk_remote(root: str) -> Iterator[Folder]:
    """One paged listing of all objects; buckets need not have folder objects."""
    filesystem, path = filesystems.resolve(root)
    with filesystems.translated_errors(root):
        filesystem.invalidate_cache()
        objects = filesystem.find(path, detail=True)
        if not objects:
            filesystem.ls(path)  # find() hides some access errors and missing buckets
    folders: dict[tuple[str, ...], Folder] = {(): Folder(root)}
    for key, info in objects.items():
        *parents, name = key[len(path) + 1 :].split("/")
        if not name or info["type"] == "directory" or not all(map(_is_searched, parents)):
            continue
        parts = tuple(parents)
        for depth in range(1, len(parts) + 1):
            if (prefix := parts[:depth]) not in folders:
                folders[prefix] = Folder(filesystems.join(root, *prefix), prefix)
                folders[prefix[:-1]].subfolders.append(prefix[-1])
        folders[parts].files[name] = filesystems.remote_identity(info)
    return iter(folders.values())
