"""Parts of our libraries that take a tenth of a command's time to import, and do nothing for it."""

import collections
import importlib
import importlib.machinery
import sys
import threading
import typing
from types import ModuleType
from typing import Any

_ONCE_CALLED = object()  # a class or function that is imported by name, and seldom called
_MATRICES = ("asmatrix", "bmat", "matrix")
_POLYNOMIALS = ["poly", "poly1d", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul"]
_POLYNOMIALS += ["polysub", "polyval", "roots"]


def _exporting(*names: str) -> dict[str, object]:
    return {"__all__": list(names), **dict.fromkeys(names, _ONCE_CALLED)}


# What each stand-in answers by itself. Asked for anything else, it imports the real module.
_ANSWERS: dict[str, dict[str, object]] = {
    # These write docstrings.
    "numpy._core._add_newdocs": {},
    "numpy._core._add_newdocs_scalars": {},
    "pyarrow.vendored.docscrape": {},
    # These import `numpy.linalg`.
    "numpy.lib._polynomial_impl": _exporting(*_POLYNOMIALS),
    "numpy.matrixlib": _exporting(*_MATRICES),
    "numpy.matrixlib.defmatrix": _exporting(*_MATRICES),
    # Only annotations use these.
    "numpy._typing": {"NDArray": list},
    "numpy.typing": {"NDArray": list},
    # Until the real module is loaded, no array is masked.
    "numpy.ma": {
        "MaskedArray": type("Never", (), {}),
        **dict.fromkeys(("is_masked", "isMaskedArray"), lambda _: False),
    },
    # The pure-Python implementation.
    "google.protobuf.internal.python_message": {},
    # NumPy, Arrow and protobuf import these, for what we never ask of them.
    "calendar": {},
    "cloudpickle": {},
    "dateutil.relativedelta": _exporting("relativedelta"),
    "pickle": {},
    "socket": {},
    # These would come before the head start, and before a stored answer.
    "msgspec.inspect": {},
    "msgspec._json_schema": _exporting("schema", "schema_components"),
    "platform": {"system": lambda: "Linux"} if sys.platform == "linux" else {},
    "tempfile": dict.fromkeys(("TemporaryFile", "gettempdir"), _ONCE_CALLED),
    "typing_extensions": {
        name: getattr(typing, name) for name in ("get_type_hints", "NotRequired", "Required")
    },
}
# These write the help for Arrow's 300 functions. Should they be renamed, they run as usual.
_ARROW_HELP = {
    "_make_signature": lambda *_: None,
    "_decorate_compute_function": lambda function, *_: function,
}


class _WithoutHelp(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        class Names(collections.UserDict[str, object]):
            def __setitem__(self, name: str, value: object) -> None:
                self.data[name] = _ARROW_HELP.get(name, value)

        names = Names()
        names.data = vars(module)
        exec(self.get_code(module.__name__) or "", vars(module), names)


class SparedModules:
    """For `sys.meta_path`."""

    def __init__(self) -> None:
        self._answers = dict(_ANSWERS)

    def find_spec(
        self, name: str, path: Any, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "pyarrow.compute" and name not in self._answers:
            return None
        real = importlib.machinery.PathFinder.find_spec(name, path)
        if not real or not isinstance(real.loader, importlib.machinery.SourceFileLoader):
            return real
        if name == "pyarrow.compute":
            real.loader = _WithoutHelp(name, real.loader.path)
            return real
        loader: Any = self
        spec = importlib.machinery.ModuleSpec(name, loader)
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, leaving = module.__name__, threading.Lock()

        def of_the_real(attribute: str) -> Any:
            if attribute in ("__file__", "__path__"):  # tools and `from` ask any module for these
                raise AttributeError(attribute)
            with leaving:  # or a second thread may remove the real module
                if sys.modules.get(name) is module:
                    del sys.modules[name]
            return getattr(importlib.import_module(name), attribute)

        def call(own: type, /, *args: object, **options: object) -> object:
            return of_the_real(own.__name__)(*args, **options)

        for key, answer in self._answers.pop(name).items():
            made = type(key, (), {"__new__": call}) if answer is _ONCE_CALLED else answer
            setattr(module, key, made)
        vars(module).update(__getattr__=of_the_real)
