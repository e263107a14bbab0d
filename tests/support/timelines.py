"""Asking the timeline questions, and reading its packed replies without any of its own code."""

import base64
from typing import NamedTuple

from tb_tpu_profile.api.answers import answer
from tb_tpu_profile.api.plain import to_plain


def ask(profile, part=None, **options):
    return to_plain(answer(profile, "timeline", options, part))


def tracks_of(layout):
    """Each track, with its group's `host` and `process`, from top to bottom."""
    return [
        {"host": group["host"], "process": group["process"], **track}
        for group in layout["groups"]
        for track in group["tracks"]
    ]


class Slice(NamedTuple):
    id: int
    count: int
    left: int  # in ticks
    right: int
    colour: int
    shade: int
    name: str | None


def _varints(text):
    value = shift = 0
    for byte in base64.b64decode(text):
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def unpack(layers):
    """(track, depth) -> how often its bucket was doubled, and its slices."""
    lanes = {}
    for layer in layers:
        keys = [(key, first + i) for key, first, count in layer["tracks"] for i in range(count)]
        values = list(_varints(layer["packed"]))
        sizes, doublings = values[: len(keys)], values[len(keys) : 2 * len(keys)]
        rest, total = values[2 * len(keys) :], sum(sizes)
        assert len(rest) == 6 * total
        rows = iter(zip(*(rest[i * total : (i + 1) * total] for i in range(6)), strict=True))
        id = layer["first_id"]
        for key, size, doubled in zip(keys, sizes, doublings, strict=True):
            slices, right = [], 0
            for _ in range(size):
                step, count, gap, width, paint, label = next(rows)
                id += -(step + 1) // 2 if step % 2 else step // 2
                left, right = right + gap, right + gap + width
                name = layer["names"][label - 1] if label else None
                slices.append(Slice(id, count, left, right, *divmod(paint, 4), name))
            lanes[key] = doubled, slices
    return lanes
