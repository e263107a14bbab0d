"""Binary HLO: `<module>(<id>).hlo_proto.pb`, XLA's `*.hlo.pb` dumps, and what an xplane embeds."""

import re
from typing import Any

from google.protobuf.message import DecodeError

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.source import Source, read_whole
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.readers.hlo.naming import file_stem, located, program_id

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_NAME = rb"[\w.<>()-]+"
# A module starts with its name and that of its entry computation; an HloProto wraps one.
_MODULE_START = re.compile(rb"\x0a%s%s\x12%s%s\x1a" % (_LENGTH, _NAME, _LENGTH, _NAME))
_WRAPPER_START = re.compile(rb"\x0a%s(?=\x0a)" % _LENGTH)
_DUMP_STAGE = re.compile(r"before_optimizations|(?<=\.)\d{4}\..*(?:after|before)_.*")


def looks_like(head: bytes) -> bool:
    wrapper = _WRAPPER_START.match(head)
    return _MODULE_START.match(head, wrapper.end() if wrapper else 0) is not None


def read(source: Source) -> Contents:
    stem = file_stem(source.path, r"hlo_proto\.pb|hlo\.pb")
    if stem == "NO_MODULE":  # XProf's mark that it found none
        return Contents()
    if source.size == 0:
        raise DamagedError("it is empty")
    header = _decode(read_whole(source), "HloHeader")
    name = header.hlo_module.name
    if (named_id := program_id(stem)) is not None:
        return located(source, stem, named_id)
    id = header.hlo_module.id % 2**64
    if stage := _DUMP_STAGE.search(stem):
        # Only the final stage is the program that ran, so only that answers to the id.
        return located(source, f"{name}.{stage[0]}({id})", None)
    return located(source, f"{name}({id})", id)


def parse_module(data: bytes, name: str) -> HloModule:
    hlo = _decode(data, "HloProto")
    if not hlo.hlo_module.computations:
        raise DamagedError(f"the HLO of {name} has no computations")
    return HloModule(name, hlo)


def _decode(data: bytes, wrapper: str) -> Any:
    message = message_class("hlo", wrapper)()
    head = bytes(data[:4096])
    is_bare = not _WRAPPER_START.match(head) and _MODULE_START.match(head)
    try:
        (message.hlo_module if is_bare else message).ParseFromString(data)
    except DecodeError:
        raise DamagedError("it is not a whole HLO proto: cut short, or another format") from None
    if not message.HasField("hlo_module"):
        raise DamagedError("it holds no HLO module")
    return message
