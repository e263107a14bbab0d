"""What a format's `group` sees of a folder, and what it may decide."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct

from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.formats import Format

T = TypeVar("T")


class Setting(Struct, frozen=True):
    is_capture: bool  # it lies under `plugins/profile`, where a profiler saves one capture


class Found(Struct, eq=False):
    """A recognised file. A grouper gets all of its folder's, whatever their format."""

    name: str
    size: int
    format: Format
    by_content: bool  # its name did not settle the format

    # A grouper may set the rest.
    host: str
    recorded: float  # Unix seconds
    run: str = ""  # files with one such label leave the folder's run, and make another
    left_out: str = ""  # why it is not read, for `doctor`
    wall_ns: int | None = None  # Unix time of its clock's zero, where only another file tells
    # Files that are read with this one, not alone. They follow the usual arguments of `read`,
    # `arguments` and `module_in`, as sources.
    beside: Sequence["Found"] = ()
    earlier: "Found | None" = None  # the same module before it was compiled

    def look(self, question: Callable[[Source], T]) -> T | None:
        """What a module-level function makes of the file; it should read little. Answers are
        remembered. None if the file cannot be read, or a listing cannot afford to."""
        raise NotImplementedError


class Job(Struct, frozen=True):
    """What a host's file says of the job that it ran. See `job_of` in `formats`."""

    programs: frozenset[str] = frozenset()
    window_ns: tuple[int, int] | None = None  # the capture's start and end, in Unix time
    first_chip: int | None = None  # a number that no other host of the job has
