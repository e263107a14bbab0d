"""The benchmark's profiles. Each is made once and kept in `BENCH_DIR`, by default `build/bench`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.shapes import SHAPES
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers.wire import list_fields
from tests.support.tpu_training import Training, varint

FOLDER = Path(os.environ.get("BENCH_DIR", "build/bench")).absolute()


def kept(name: str, make: Callable[[Path], None], suffix: str = "pb") -> Path:
    path = FOLDER / name / f"host.xplane.{suffix}"
    if not path.exists():
        print(f"Making {path} ...", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(unfinished := path.with_suffix(".part"))
        unfinished.rename(path)
    return path


def jax_recording(steps: int = 2000) -> Path:
    def record(path: Path) -> None:
        with tempfile.TemporaryDirectory() as logdir:
            command = [sys.executable, "-m", "benchmarks.record_jax", logdir, str(steps)]
            subprocess.run(command, check=True, env={**os.environ, "JAX_PLATFORMS": "cpu"})
            shutil.move(next(Path(logdir).rglob("*.xplane.pb")), path)

    return kept(f"jax-{steps}", record)


def tpu_training(steps: int = 1000) -> Path:
    def build(path: Path) -> None:
        (space,) = Training(steps=steps, cores=4, layers=64).spaces().values()
        path.write_bytes(space.bytes())

    return kept(f"tpu-{steps}", build)


def shaped(name: str) -> Path:
    return kept(name, lambda path: path.write_bytes(SHAPES[name]().bytes()))


def over_two_gigabytes() -> Path:
    """The JAX recording with its threads repeated, one copy after another in time.

    The protobuf library cannot write a message of this size, so the bytes are joined here.
    """
    return kept("huge", lambda path: _repeat_lines(jax_recording(), path, 2_200_000_000))


def over_200_megabytes() -> Path:
    """Made the same way. Metadata is not repeated, so the file is smaller than is asked for."""
    return kept("one-worker", lambda path: _repeat_lines(jax_recording(200), path, 230_000_000))


def _repeat_lines(original: Path, path: Path, size: int) -> None:
    import tb_tpu_profile

    last_ns = tb_tpu_profile.open_run(original).events("end")["end_ns"][-1].as_py()
    data = original.read_bytes()
    source, view = MemorySource(data), memoryview(data)
    with path.open("wb") as file:
        for plane, plane_size in list_fields(source, 0, len(data)).spans_with_cut(1):
            pieces = [view[plane : plane + plane_size]]
            lines = list(list_fields(source, plane, plane_size).spans_with_cut(3))
            for copy in range(1, size // len(data) + 1):
                for number, (line, line_size) in enumerate(lines):
                    start_ns = list_fields(source, line, line_size).scalar(3) + copy * last_ns
                    # A later value of a field replaces an earlier one.
                    ending = b"\x08" + varint(copy * 1000 + number) + b"\x18" + varint(start_ns)
                    header = b"\x1a" + varint(line_size + len(ending))
                    pieces += [
                        memoryview(header),
                        view[line : line + line_size],
                        memoryview(ending),
                    ]
            file.write(b"\x0a" + varint(sum(map(len, pieces))))
            file.writelines(pieces)
