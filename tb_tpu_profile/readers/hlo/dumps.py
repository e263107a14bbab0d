"""The names in an `--xla_dump_to` folder, and which of a module's many files are read."""

import re
from collections import defaultdict

from msgspec import Struct

from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.readers.found import Found, Setting

_NAME = regex(
    r"(?:^|[/\\.])module_(?P<number>\d{1,18})\.(?P<name>[^/\\]+?)\.(?:cl_\d+\.)?"
    r"(?P<stage>\d{4}\.[^/\\]*?(?:after|before)_[^/\\]*?|(?:sm_[\d.]+)?\w*(?:after|before)_\w+)"
    r"(?:-(?:buffer-assignment|live-range|memory-usage-report)[\w-]*)?"
    r"\.(?:txt|hlo|hlo\.pb)(?:\.gz|\.xz)?$"
)
# The best first. Any other stage comes before the last of these.
_FINAL = ("after_codegen", "after_optimizations", "after_optimizations_after_buffer_assignment")
_FIRST = "before_optimizations"
_MODULES = ("hlo", "hlo_text")


class DumpName(Struct, frozen=True):
    number: int
    name: str
    stage: str

    @property
    def is_final(self) -> bool:
        return self.stage.endswith(_FINAL)

    def module_name(self, own: str, id: int) -> tuple[str, int | None]:
        """Only the final stage is the program that ran, so only that answers to the id."""
        return (f"{own}({id})", id) if self.is_final else (f"{own}.{self.stage}({id})", None)


def dump_name(path: str) -> DumpName | None:
    match = _NAME.search(path)
    return match and DumpName(int(match["number"]), match["name"], match["stage"])


def group(files: list[Found], folder: Setting) -> None:
    modules: dict[tuple[str, int], list[tuple[DumpName, Found]]] = defaultdict(list)
    loose = []
    for file in files:
        if file.format.grouper == "hlo.dumps":
            if dump := dump_name(file.name):
                modules[dump.name, dump.number].append((dump, file))
            elif file.format.name != "hlo":
                loose.append(file)
    for own in modules.values():
        _choose(own)
    _drop_renumbered(modules)
    _set_apart(loose, folder)


def _merit(item: tuple[DumpName, Found]) -> tuple[object, ...]:
    dump, file = item
    final = next((-i for i, stage in enumerate(_FINAL) if dump.stage.endswith(stage)), -len(_FINAL))
    is_proto = file.format.name == "hlo"
    return (
        file.size > 0,
        dump.is_final,
        dump.is_final and is_proto,
        final,
        dump.stage != _FIRST,
        dump.stage,
        is_proto,
    )


def _choose(own: list[tuple[DumpName, Found]]) -> None:
    own = sorted(own, key=_merit, reverse=True)

    def of(*formats: str) -> list[tuple[DumpName, Found]]:
        return [(dump, file) for dump, file in own if file.format.name in formats]

    modules, reports = of(*_MODULES), of("memory_report")
    dump, best = (modules or reports or own)[0]
    if best.format.name == "hlo_text" and dump.is_final:
        plans = [(d, f) for d, f in of("hlo_buffers") if "-values." not in f.name] or reports[:1]
        best.beside = [file for each, file in plans if each.stage == plans[0][0].stage]
    if dump.is_final:
        best.earlier = _first_stage(own)
    for _, file in own:
        if file is not best and file not in best.beside:
            file.left_out = f"{best.name} is read for this module."
    if best.format.name == "hlo_buffers":
        best.left_out = "It is read only with its module's HLO text, which is not beside it."


def _first_stage(own: list[tuple[DumpName, Found]]) -> Found | None:
    return next((f for dump, f in own if dump.stage == _FIRST and f.format.name in _MODULES), None)


def _drop_renumbered(modules: dict[tuple[str, int], list[tuple[DumpName, Found]]]) -> None:
    """The TPU compiler may give a module a higher number between its first stage and its last."""
    waiting: dict[str, list[list[tuple[DumpName, Found]]]] = defaultdict(list)
    for (name, _), own in sorted(modules.items()):
        if not any(dump.is_final for dump, _ in own):
            waiting[name].append(own)
        elif waiting[name] and not any(dump.stage == _FIRST for dump, _ in own):
            earlier = waiting[name].pop()
            for _, file in own:
                file.earlier = _first_stage(earlier)
            for _, file in earlier:
                file.left_out = "A later stage of this module is read."


def _set_apart(files: list[Found], folder: Setting) -> None:
    """Files that users named are unrelated, and often repeat a module's name."""
    for file in files:
        if file.format.name == "hlo_buffers":
            stem = re.sub(r"-(buffer-assignment|live-range).*", "", file.name)
            owner = next((f for f in files if f.name.startswith(f"{stem}.")), None)
            if owner and "-values." not in file.name:
                owner.beside = [*owner.beside, file]
            else:
                file.left_out = "It is read only with its module's HLO text."
        elif not folder.is_capture:
            file.run = file.name
