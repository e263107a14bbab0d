"""Loading our own modules, of which an answer imports hundreds, in half the system calls."""

import marshal
import os
import struct
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER

_HEADER = struct.Struct("<4sIII")  # of a .pyc: magic, flags, and its source's time and size


class _Compiled(SourceFileLoader):
    data = b""

    def exec_module(self, module: object) -> None:
        code, self.data = marshal.loads(memoryview(self.data)[_HEADER.size :]), b""
        exec(code, vars(module))


class OwnModules:
    """For `sys.meta_path`. Packages, extensions and stale code are left to the usual finders."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if not path or not name.startswith("tb_tpu_profile."):
            return None
        stem = name.rpartition(".")[2]
        loader = _Compiled(name, f"{path[0]}{os.sep}{stem}.py")
        cached = f"{path[0]}/__pycache__/{stem}.{sys.implementation.cache_tag}.pyc"
        try:
            source = os.stat(loader.path)
            with open(cached, "rb", buffering=0) as file:
                loader.data = file.readall()
        except OSError:
            return None
        stamp = int(source.st_mtime) & 0xFFFFFFFF, source.st_size
        if not loader.data.startswith(_HEADER.pack(MAGIC_NUMBER, 0, *stamp)):
            return None
        spec = ModuleSpec(name, loader, origin=loader.path)
        spec.has_location, spec.cached = True, cached
        return spec
