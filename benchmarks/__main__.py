"""Prints the tables of docs/speed.md. Name parts to run only those: `make bench ARGS=first`."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile

from benchmarks import inputs, views


def _module(name: str, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)], check=True)


def _timeline() -> None:
    files = (inputs.jax_recording(), inputs.tpu_training(), inputs.over_two_gigabytes())
    _module("timeline", *(file.parent for file in files))


PARTS = {
    "commands": lambda: _module("commands", "--only", "commands"),
    "servers": lambda: _module("commands", "--only", "servers"),
    "memory": lambda: _module("memory"),
    "first": lambda: views.beside_xprof(views.FIRST_VIEWS),
    "others": lambda: views.beside_xprof(views.OTHER_VIEWS),
    "timeline": _timeline,
    "budget": views.budget,
    "growth": views.growth,
    "huge": views.huge,
    "start-up": lambda: _module("start_up"),
    "trace-json": lambda: _module("trace_json"),
    "continuous": lambda: _module("continuous"),
    "pod": lambda: _module("pod"),
    "capture": lambda: _module("capture"),
    "hlo": lambda: _module("hlo"),
    "tensor-tracer": lambda: _module("tensor_tracer"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as os.environ["TB_TPU_PROFILE_CACHE"]:
        for part in chosen:
            sys.stdout.flush()
            PARTS[part]()


if __name__ == "__main__":
    main()
