"""Turning a server's reply, of any generation, into the files of a run."""

import re
from typing import Any

from tb_tpu_profile.capture import problems, tf1
from tb_tpu_profile.capture.addresses import Address
from tb_tpu_profile.capture.destination import Destination
from tb_tpu_profile.capture.problems import CaptureError, Problem
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers import formats

_PLAIN_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_LONGEST_NAME_BYTES = 250
# Intermediate results of old servers, which no viewer ever read.
_NOT_SAVED = ("tf_stats_helper_result", "flat_profiler.pb")


def has_data(reply: Any) -> bool:
    return bool(reply.tool_data or tf1.is_tf1(reply) or reply.xspace)


def save_reply(
    reply: Any, address: Address, destination: Destination, *, alone: bool
) -> tuple[int, list[Problem]]:
    """Returns the bytes saved and any warnings; raises CaptureError if there is no profile.

    TensorFlow 1's client gave files no prefix, so a worker captured `alone` gets none.
    """
    prefix = "" if alone and tf1.is_tf1(reply) else f"{address.label}."
    files: dict[str, bytes] = {}
    warnings = []
    if xspace := reply.xspace:
        files[f"{prefix}xplane.pb"] = xspace
    try:
        for name, data in tf1.files(reply):
            files[prefix + name] = data
    except DamagedError as error:
        warnings.append(Problem("damaged", f"The trace of {address} is damaged: {error}."))
    refused = []
    for tool in reply.tool_data:
        name = prefix + tool.name.replace(":", "_")
        if not _PLAIN_NAME.fullmatch(tool.name) or len(name.encode()) > _LONGEST_NAME_BYTES:
            refused.append(repr(tool.name[:80]))
        elif (data := tool.data) and not name.endswith(_NOT_SAVED):
            files.setdefault(name, data)
    if refused:
        names = ", ".join(refused[:20]) + (", ..." if len(refused) > 20 else "")
        text = (
            f"{address} sent files whose names are not safe to use, which were left out: {names}."
        )
        warnings.append(Problem("unsafe-name", text))
    if not files:
        raise CaptureError(warnings[0] if warnings else problems.idle(address))
    if xspace := files.get(f"{prefix}xplane.pb", b""):  # TensorFlow 2.3 sends it as a tool's data
        _check_events(xspace, address, destination)
    for name, data in files.items():
        destination.write(name, data)
    return sum(map(len, files.values())), warnings


def _check_events(xspace: bytes, address: Address, destination: Destination) -> None:
    try:
        contents = formats.BY_NAME["xplane"].reader.read(MemorySource(xspace))
    except DamagedError as error:
        kept = destination.keep_locally(f"{address.label}.xplane.pb", xspace)
        text = f"{address} sent a profile that cannot be read: {error}. It is kept in {kept}"
        raise CaptureError(Problem("damaged", text)) from None
    if not contents.facts.event_count and "counters" not in contents.tables:
        raise CaptureError(problems.idle(address))
