"""Read, query, compare and capture TPU, GPU and CPU profiles.

The names below are the whole public Python interface; every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["ProfileError", "Run", "capture_profile", "diff", "list_runs", "open_run"]

if TYPE_CHECKING:
    from tb_tpu_profile.api.run import Run, diff, list_runs, open_run
    from tb_tpu_profile.capture.engine import capture_profile
    from tb_tpu_profile.model.errors import ProfileError

# TensorBoard imports this package at every start, so nothing heavy loads until it is used.
_HOMES = {"ProfileError": "model.errors", "capture_profile": "capture.engine"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api.run')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
