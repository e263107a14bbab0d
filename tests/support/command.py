"""Runs the command line in this process, which spares each call the imports."""

import contextlib
import io
from typing import NamedTuple
from unittest import mock

from tb_tpu_profile.cli.main import main


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str


def run_command(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    code = 0
    with (
        mock.patch("sys.argv", ["tb-tpu-profile", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
