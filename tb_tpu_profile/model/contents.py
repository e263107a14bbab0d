"""What a reader returns. It is tables and plain data only, so the cache can keep all of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa

CHANGED = "still-changing"
UNREADABLE = "unreadable-file"  # the notice for a file that gave nothing


class Notice(msgspec.Struct, frozen=True):
    """Something skipped or doubted. A reader leaves `file` empty; the store fills it in."""

    code: str
    message: str
    count: int = 1
    file: str = ""


class Facts(msgspec.Struct, omit_defaults=True):
    """The small facts about a file or a host. None is unknown."""

    hardware: str | None = None  # "TPU", "GPU" or "CPU"
    device_type: str | None = None  # "TPU v4"
    device_count: int | None = None
    device_memory_bytes: int | None = None  # of one
    ranks: int | None = None  # the processes of the whole job, captured or not
    hostname: str | None = None  # as the file gives it, which may differ from the file's name
    origin_ns: int = 0  # the file's own clock at time 0 of the recording
    wall_ns: int | None = None  # Unix time at time 0 of the recording
    capture_ns: int | None = None  # from starting the profiler to stopping it
    event_count: int = 0
    start_ps: int | None = None  # of the first event
    end_ps: int | None = None
    # Process name -> its recorded properties, such as peak_teraflops_per_second.
    processes: dict[str, dict[str, int | float | str]] = {}
    incomplete: list[str] = []  # processes that a cut or damaged file holds only part of
    # Figures that an old summary file gives ready-made; see model/schemas/reported.py.
    reported: dict[str, Any] = {}


class Contents(msgspec.Struct):
    """`tables` holds a recording's tables, ready-made summaries under their names, or both."""

    tables: dict[str, "pa.Table"] = {}
    facts: Facts = msgspec.field(default_factory=Facts)
    notices: list[Notice] = []
    # For HLO that reading had to scan, by offset: `module_in`, less its source. It is not cached.
    scanned: dict[int, Callable[..., Any]] = {}
