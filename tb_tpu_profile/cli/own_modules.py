"""Loading our own modules, of which an answer imports hundreds, in half the system calls."""

import marshal
import os
import struct
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER

_HEADER = struct.Struct("<4sIII")  # of a .pyc: magic, flags, and its source's time and size
_TO_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_MOST_BYTES = 64 << 10


class _Compiled(SourceFileLoader):
    data = b""

    def exec_module(self, module: object) -> None:
        code, self.data = marshal.loads(memoryview(self.data)[_HEADER.size :]), b""
        exec(code, vars(module))


class OwnModules:
    """For `sys.meta_path`. Extensions and stale code are left to the usual finders."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if not path or not name.startswith("tb_tpu_profile."):
            return None
        stem = name.rpartition(".")[2]
        if spec := _compiled(name, path[0], stem):
            return spec
        if spec := _compiled(name, folder := f"{path[0]}{os.sep}{stem}", "__init__"):
            spec.submodule_search_locations = [folder]
        return spec


def _compiled(name: str, folder: str, stem: str) -> ModuleSpec | None:
    loader = _Compiled(name, f"{folder}{os.sep}{stem}.py")
    cached = f"{folder}/__pycache__/{stem}.{sys.implementation.cache_tag}.pyc"
    try:
        source, file = os.stat(loader.path), os.open(cached, _TO_READ)
        try:
            loader.data = os.read(file, _MOST_BYTES)
        finally:
            os.close(file)
    except OSError:
        return None
    header = _HEADER.pack(MAGIC_NUMBER, 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size)
    if not loader.data.startswith(header) or len(loader.data) == _MOST_BYTES:
        return None
    spec = ModuleSpec(name, loader, origin=loader.path)
    spec.has_location, spec.cached = True, cached
    return spec
