"""An instruction's `key=value` attributes, which the model keeps in XLA's own spelling."""

import re
from collections.abc import Mapping

from msgspec import Struct

from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.native._hlo import split_list, unquote

Attributes = Mapping[str, str]
_NUMBER = regex(r"-?[0-9]{1,19}")


def parse_attributes(text: str) -> dict[str, str]:
    """From `a=1, b={2,3}`. Values keep their brackets and quotes."""
    found: dict[str, str] = {}
    for item in filter(None, split_list(text)):
        key, _, value = item.partition("=")
        if key == "device_ids" and "replica_groups" in found:  # one value, with a comma in it
            found["replica_groups"] += f", {item}"
        else:
            found[key.strip()] = value.strip()
    return found


def text_map(text: str) -> dict[str, str]:
    """From `{a="x",b={...}}`, as frontend attributes are written."""
    return {key: unquote(value) for key, value in parse_attributes(text[1:-1]).items()}


def numbers(text: str) -> tuple[int, ...]:
    """From `{1,0}`, `[4,2]` or `3x3`."""
    return tuple(map(int, _NUMBER.findall(text)))


def number(text: str | None, otherwise: int) -> int:
    return next(iter(numbers(text or "")), otherwise)


class WindowDimension(Struct, frozen=True):
    size: int
    stride: int
    padding_low: int
    base_dilation: int
    window_dilation: int


def parse_window(text: str) -> list[WindowDimension]:
    """From `{size=3x3 pad=1_1x1_1}`."""
    parts = {key: numbers(value) for key, value in re.findall(r"(\w+)=(\S+)", text)}
    sizes = parts.get("size", ())
    ones = (1,) * len(sizes)
    columns = (
        sizes,
        parts.get("stride", ones),
        parts["pad"][::2] if "pad" in parts else (0,) * len(sizes),
        parts.get("lhs_dilate", ones),
        parts.get("rhs_dilate", ones),
    )
    return [WindowDimension(*each) for each in zip(*columns, strict=False)]
