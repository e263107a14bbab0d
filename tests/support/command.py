"""Runs the command line in this process, which spares each call the imports."""

import contextlib
import io
from typing import NamedTuple

from tb_tpu_profile.cli.main import run


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_command(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    code = 0
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            run([*map(str, arguments)])
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
