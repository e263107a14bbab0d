"""Beginning on a run's trace while a command imports its libraries."""

import contextlib
from typing import TYPE_CHECKING, Any

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.readers.formats import reader_module
from tb_tpu_profile.store import archives, filesystems
from tb_tpu_profile.store.copies import FileSource, open_in_place
from tb_tpu_profile.store.run_files import ProfileFile

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule


class HeadStart:
    """Its answers are None for any other file, and for what it has not found."""

    def __init__(self) -> None:
        self._file: ProfileFile | None = None
        self._begun: Any = None
        self._unreported_bytes = 0
        self._reading: FileSource | None = None

    def begin(self, file: ProfileFile, with_hlo: bool) -> None:
        if not file.format.head_start or filesystems.is_remote(file.path):
            return
        with contextlib.suppress(ProfileError, OSError):  # reading it will say why
            if source := open_in_place(archives.original(*file[:3])):
                source.on_progress = self._report
                self._begun = reader_module(file.format.head_start).HeadStart(source, with_hlo)
                self._file = file

    def _report(self, more_bytes: int) -> None:
        self._unreported_bytes += more_bytes
        if self._reading:
            self._reading.report_progress(self._unreported_bytes)
            self._unreported_bytes = 0

    @property
    def is_begun(self) -> bool:
        return self._file is not None

    def has_hlo(self) -> bool:
        return bool(self._begun and self._begun.has_hlo())

    def contents(self, file: ProfileFile, source: FileSource) -> Contents | None:
        if file != self._file:
            return None
        self._reading = source
        return self._begun.contents(source)

    def module(
        self, file: ProfileFile, offset: int, part: FileSource, name: str
    ) -> "HloModule | None":
        return self._begun.module(offset, part, name) if file == self._file else None

    def close(self) -> None:
        if self._file:
            self._begun.close()
        self._file = self._begun = None
