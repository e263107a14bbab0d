"""Binary HLO: `<module>(<id>).hlo_proto.pb`, XLA's `*.hlo.pb` dumps, and what an xplane embeds."""

import functools

import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.hlo.columns import Columns
from tb_tpu_profile.model.hlo.heap import Heap
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.model.source import MemorySource, Source
from tb_tpu_profile.native import _hlo
from tb_tpu_profile.readers.hlo.proto_assignment import assignment_of
from tb_tpu_profile.readers.hlo.proto_parts import ProtoParts
from tb_tpu_profile.readers.hlo.scanned import columns_of
from tb_tpu_profile.readers.window import window_on
from tb_tpu_profile.readers.wire import Fields, list_fields

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_NAME = rb"[\w.<>()-]+"
# A module starts with its name and that of its entry computation; an HloProto wraps one.
_MODULE_START = regex(rb"\x0a%s%s\x12%s%s\x1a" % (_LENGTH, _NAME, _LENGTH, _NAME))
_WRAPPER_START = regex(rb"\x0a%s(?=\x0a)" % _LENGTH)
_NOT_WHOLE = "it is not a whole HLO proto: cut short, or another format"
_LARGEST_BYTES = 1 << 31  # rows and bounds are 32-bit

Span = tuple[int, int]


def looks_like(head: bytes) -> bool:
    wrapper = _WRAPPER_START.match(head)
    return _MODULE_START.match(head, wrapper.end() if wrapper else 0) is not None


def read(source: Source) -> Contents:
    from tb_tpu_profile.readers.hlo.dumps import dump_name
    from tb_tpu_profile.readers.hlo.naming import file_stem, located, program_id

    stem = file_stem(source.path, r"hlo_proto\.pb|hlo\.pb")
    if stem == "NO_MODULE":  # XProf's mark that it found none
        return Contents()
    if source.size == 0:
        raise DamagedError("it is empty")
    module, _ = _parts(source)
    fields = _whole_fields(source, *module)
    name = _text(source, fields, 1)
    if (named_id := program_id(stem)) is not None:
        return located(source, stem, named_id)
    id = fields.scalar(5) % 2**64
    dump = dump_name(source.path)
    return located(source, *(dump.module_name(name, id) if dump else (f"{name}({id})", id)))


def parse_module(data: bytes, name: str) -> HloModule:
    return module_in(MemorySource(data), name)


def module_in(source: Source, name: str, scanned: _hlo.Builder | None = None) -> HloModule:
    module, plan_span = _parts(source)
    columns, ids = _columns(scanned or _scan(source, *module))
    plan = source.read(*plan_span)
    if not len(columns.roots) and not plan:
        raise DamagedError(f"the HLO of {name} has no computations")
    return HloModule(name, columns, functools.partial(assignment_of, plan, columns, ids))


def without_instructions(name: str, heaps: dict[int, Heap]) -> HloModule:
    return HloModule(name, _columns(_scan(MemorySource(b""), 0, 0))[0], heaps=heaps)


def _scan(source: Source, start: int, length: int) -> _hlo.Builder:
    if length >= _LARGEST_BYTES:
        raise DamagedError("it is over 2 GiB")
    try:
        return _hlo.scan_proto(window_on(source), start, length)
    except ValueError:
        raise DamagedError(_NOT_WHOLE) from None


def _columns(scanned: _hlo.Builder) -> tuple[Columns, Ints]:
    """With the id of each instruction."""
    columns = columns_of(scanned, parts := ProtoParts(scanned), -1)
    header = MemorySource(bytes(scanned.header))
    entry = _text(header, list_fields(header, 0, header.size), 2)
    if (index := pc.index(columns.computation_names, entry).as_py()) >= 0:
        columns.entry = index
    return columns, parts.ids


def _parts(source: Source) -> tuple[Span, Span]:
    """Where the module and its buffer assignment lie."""
    head = source.read(0, 4096)
    if not _WRAPPER_START.match(head) and _MODULE_START.match(head):
        return (0, source.size), (0, 0)
    fields = _whole_fields(source, 0, source.size)
    module = next(fields.spans_with_cut(1), None)
    if module is None:
        raise DamagedError("it holds no HLO module")
    return module, next(fields.spans_with_cut(3), (0, 0))


def _whole_fields(source: Source, start: int, length: int) -> Fields:
    fields = list_fields(source, start, length)
    if fields.cut or fields.malformed:
        raise DamagedError(_NOT_WHOLE)
    return fields


def _text(source: Source, fields: Fields, number: int) -> str:
    return source.read(*next(fields.spans_with_cut(number), (0, 0))).decode(errors="replace")
