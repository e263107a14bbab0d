"""Deciding each file's format: by its name where that settles it, else by its first bytes."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.model.contents import UNREADABLE, Notice
from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.readers import formats
from tb_tpu_profile.readers.formats import FORMATS, HEAD_BYTES, Format
from tb_tpu_profile.readers.found import Found
from tb_tpu_profile.readers.unreadable import foreign
from tb_tpu_profile.store import filesystems, strays
from tb_tpu_profile.store.folders import Folder
from tb_tpu_profile.store.run_files import ProfileFile
from tb_tpu_profile.store.sources import Glance

T = TypeVar("T")
Skip = Callable[[str, str], None]  # a file's path, and why it is left out

# Looking inside a remote file costs a request. A listing leaves the rest to the next one.
LOOKS_TO_LIST, LOOKS_TO_OPEN = 64, 4096
_MOST_REMEMBERED = 50_000
_UNFINISHED = "It is still being written or downloaded, or that was interrupted."
_DANGLING = "It is a link to something that does not exist."

_answers: dict[Hashable, Any] = {}


class Recogniser:
    """One listing's worth of decisions."""

    def __init__(self, skip: Skip | None = None, looks: float = LOOKS_TO_LIST) -> None:
        self.skip = skip or (lambda path, why: None)
        self._explains = skip is not None
        self._looks_left = looks
        self._glances: dict[str, Glance] = {}  # at the current folder's files
        self._lock = threading.Lock()

    def recognise(self, folder: Folder, expects_profiles: bool) -> list["Recognised"]:
        """`expects_profiles` is for folders where any file, whatever its name, may be one."""
        self._glances = {}
        named = {name: formats.by_file_name(name) for name in sorted(folder.files)}
        nearby = _found_beside(frozenset(match[0].name for match in named.values() if match))
        found, doubtful = [], []
        for name in folder.broken_links:
            self.leave_out(folder, name, _DANGLING, foreign.stands_for_profile(name))
        for name, match in named.items():
            suggested = () if match else formats.suggested_by(name)
            is_open = expects_profiles or (
                not suggested and (bool(nearby) or foreign.may_be_any_format(name))
            )
            if not (
                match or suggested or is_open or self._explains or foreign.HOSTS_FILE.search(name)
            ):
                continue  # as most of a log directory is
            if not match and not folder.is_one_file and strays.name_when_finished(name):
                is_missed = foreign.stands_for_profile(name)
                self.leave_out(folder, name, _UNFINISHED, is_missed, "unfinished-file")
            elif why := foreign.why_ignored(name):
                is_missed = why not in foreign.UNREMARKABLE and foreign.stands_for_profile(name)
                self.leave_out(folder, name, why, is_missed)
            elif match:
                found.append(self._found(folder, name, *match))
            elif suggested or is_open:
                doubtful.append((name, _Question(suggested, nearby, is_open)))
            else:
                self.leave_out(folder, name, foreign.NOT_NAMED_SO)

        def tell(item: tuple[str, _Question]) -> Recognised | None:
            return self._tell(folder, *item)

        if len(doubtful) > 1 and filesystems.is_remote(folder.path):
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(16) as pool:
                return list(filter(None, (*found, *pool.map(tell, doubtful))))
        return list(filter(None, (*found, *map(tell, doubtful))))

    def leave_out(
        self, folder: Folder, name: str, why: str, is_missed: bool = False, code: str = UNREADABLE
    ) -> None:
        """`is_missed` if the folder's run should say so too."""
        self.skip(path := filesystems.join(folder.path, name), why)
        if is_missed:
            message = encodable(f"{name} is left out. {why}")
            folder.notices.append(Notice(code, message, file=encodable(path)))

    def look(self, file: ProfileFile, question: Callable[[Source], T], cost: float = 0) -> T:
        """`cost` is for a question that reads much, counted in looks at a remote file."""
        key = (file[:3], question)
        if (answer := _answers.get(key, self)) is self:
            glance = self._glances.get(file.path)
            if cost := cost + (glance is None and filesystems.is_remote(file.path)):
                with self._lock:
                    self._looks_left -= cost
                    if self._looks_left < 0:
                        raise ProfileError(
                            "Only so many remote files are told by content in one listing. "
                            "Reload, or open its folder."
                        )
            glance = self._glances[file.path] = glance or Glance(file)
            answer = question(glance)
            if len(_answers) >= _MOST_REMEMBERED:
                _answers.clear()
            _answers[key] = answer
        return answer

    def _found(self, folder: Folder, name: str, format: Format, host: str) -> "Recognised | None":
        try:
            size, version, modified = folder.identity(name)
        except OSError as error:
            why = f"It cannot be read: {error.strerror}."
            self.leave_out(folder, name, why, foreign.stands_for_profile(name))
            return None
        file = ProfileFile(filesystems.join(folder.path, name), size, version, format.name)
        name, host = encodable(name), encodable(host)
        return Recognised(name, size, format, False, host, modified, file=file, recogniser=self)

    def _tell(self, folder: Folder, name: str, question: "_Question") -> "Recognised | None":
        if (item := self._found(folder, name, FORMATS[0], formats.stem(name))) is None:
            return None
        told: Format | str = foreign.NOT_A_PROFILE if item.size else foreign.EMPTY
        try:
            # A listing has asked the narrower question, and its answer is remembered.
            if item.size and question.suggested:
                told = self.look(item.file, replace(question, is_open=False))
            if item.size and question.is_open and isinstance(told, str):
                told = self.look(item.file, question)
        except ProfileError as error:
            told = str(error)
        if isinstance(told, str):
            self.leave_out(folder, name, told, foreign.stands_for_profile(name))
            return None
        item.format, item.by_content = told, True
        item.file = item.file._replace(format_name=told.name)
        return item


class Recognised(Found, kw_only=True):
    file: ProfileFile
    recogniser: Recogniser

    def look(self, question: Callable[[Source], T]) -> T | None:
        try:
            return self.recogniser.look(self.file, question)
        except ProfileError:
            return None


@functools.cache
def _found_beside(present: frozenset[str]) -> tuple[Format, ...]:
    return tuple(format for format in FORMATS if present.intersection(format.found_beside))


class _Question(Struct, frozen=True):
    """Which format is a file of? The answer is one, or else why none."""

    suggested: tuple[Format, ...]  # by its name
    nearby: tuple[Format, ...]  # by its neighbours
    is_open: bool  # it may be of any

    def __call__(self, source: Source) -> Format | str:
        head = source.read(0, HEAD_BYTES)
        if why := foreign.why_unopened(head):
            return why
        for format in (*self.suggested, *(FORMATS if self.is_open else ())):
            if format.reader.looks_like(head):
                return format
        for format in (*(f for f in self.suggested if not f.found_beside), *self.nearby):
            if hasattr(format.reader, "found_in") and format.reader.found_in(source):
                return format
        return foreign.why_unread(head) or foreign.NOT_A_PROFILE
