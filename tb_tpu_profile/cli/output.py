"""Printing results on stdout, and messages and progress on stderr."""

import contextlib
import enum
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tb_tpu_profile.model.text import printable


class Format(enum.StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def emit(
    result: Any,
    format: Format,
    rows: Any = None,
    render: Callable[[Any], None] | None = None,
) -> None:
    """`rows` is what CSV shows, where the result is an object; `render` prints it as text."""
    from tb_tpu_profile.api import plain

    if format is Format.JSON:
        sys.stdout.flush()
        sys.stdout.buffer.write(plain.to_json(result) + b"\n")
        sys.stdout.buffer.flush()
    elif format is Format.CSV:
        from tb_tpu_profile.api import csv_text

        emit_pieces(csv_text.csv_parts(_csv_rows(result) if rows is None else rows))
    else:
        from tb_tpu_profile.cli import terminal

        (render or terminal.print_result)(plain.to_plain(result))


def emit_pieces(pieces: Iterable[memoryview]) -> None:
    """Each piece is whole characters of UTF-8."""
    sys.stdout.flush()
    for piece in pieces:
        if sys.stdout.isatty():
            sys.stdout.write(printable(str(piece, "utf-8")))
        else:
            sys.stdout.buffer.write(piece)
    sys.stdout.flush()


def _csv_rows(result: Any) -> Sequence[Mapping[str, Any]]:
    from tb_tpu_profile.api.plain import to_plain

    result = to_plain(result)
    return result if isinstance(result, list) else [result]


@contextlib.contextmanager
def showing_progress(current: Callable[[], Mapping[str, Any] | None]) -> Iterator[None]:
    """Draws a bar on a terminal, once the work has lasted long enough to want one."""
    finished = threading.Event()

    def draw() -> None:
        if finished.wait(0.5):
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Working", total=None)
            while not finished.wait(0.1):
                if state := current():
                    stage = escape(printable(state["stage"]))
                    bar.update(
                        task, description=stage, completed=state["done"], total=state["total"]
                    )

    drawer = threading.Thread(target=draw, daemon=True)
    if sys.stderr.isatty():
        drawer.start()
    try:
        yield
    finally:
        finished.set()
        if drawer.is_alive():
            drawer.join()
