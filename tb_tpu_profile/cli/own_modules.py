"""Finding our own modules, of which an answer imports hundreds, without the usual search."""

import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader


class OwnModules:
    """For `sys.meta_path`. Packages and extensions are left to the other finders."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if not path or not name.startswith("tb_tpu_profile."):
            return None
        if not os.access(file := f"{path[0]}{os.sep}{name.rpartition('.')[2]}.py", os.R_OK):
            return None
        spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
        spec.has_location = True
        return spec
