"""Importing what an answer needs on one core while its files are scanned on the others."""

import contextlib
import importlib
import sys
import threading

from tb_tpu_profile.api.views import View
from tb_tpu_profile.store.head_start import HeadStart

_FOR_HLO = ("readers.hlo.proto", "tables.memory.donation")


def import_meanwhile(view: View, head_start: HeadStart) -> None:
    """The view, the rules if it has findings, and what reads a module if one is being scanned."""

    def load() -> None:
        with contextlib.suppress(Exception):  # it comes up again where the module is used
            _ = view.module
            if registry := sys.modules.get("tb_tpu_profile.findings.registry"):
                _ = [rule.module for rule in registry.RULES]
            for name in _FOR_HLO if head_start.has_hlo() else ():
                importlib.import_module(f"tb_tpu_profile.{name}")

    if f"tb_tpu_profile.{view.home}" not in sys.modules:
        # Two threads that import a package with circles, as these have, may see half of it.
        importlib.import_module("numpy.ma")
        importlib.import_module("pyarrow.compute")
        if head_start.is_begun:  # two threads that import would only take turns
            load()
        else:
            threading.Thread(target=load, name="import").start()
