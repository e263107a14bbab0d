"""Turning a view's result into plain JSON data."""

from typing import Any

import msgspec

from tb_tpu_profile.model.text import encodable

_MANY_ROWS = 2000  # from here on, encoding by column is faster
_SCREENFUL_ROWS = 100


def _expand(value: Any) -> Any:
    for method in ("to_pylist", "tolist", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise NotImplementedError(f"{type(value).__name__} is not plain data")


def _expand_by_column(value: Any) -> Any:
    if not is_long_table(value):
        return _expand(value)
    from tb_tpu_profile.api.row_text import json_pieces

    text = bytearray()
    for piece in json_pieces(value.schema, value.to_batches(_MANY_ROWS * 8), non_finite=False):
        text += piece
    return msgspec.Raw(memoryview(text)[:-1])


def is_long_table(value: Any) -> bool:
    return hasattr(value, "to_batches") and len(value) > _MANY_ROWS


_ENCODER = msgspec.json.Encoder(enc_hook=_expand_by_column, decimal_format="number")


def to_json(value: Any) -> bytes:
    """Tables become row objects. JSON has no NaN or infinity, so those become null."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        return _ENCODER.encode(_respelled(msgspec.to_builtins(value, enc_hook=_expand)))


def to_plain(value: Any) -> Any:
    return msgspec.json.decode(to_json(value))


def screenful(result: Any) -> Any:
    """With only the first rows of its long tables. `row_counts` says how many each had."""
    members = msgspec.structs.asdict(result) if isinstance(result, msgspec.Struct) else {}
    if not (long := {name: rows for name, rows in members.items() if is_long_table(rows)}):
        return result
    heads = {name: rows[:_SCREENFUL_ROWS] for name, rows in long.items()}
    counts = {name: len(rows) for name, rows in long.items()}
    return to_plain(msgspec.structs.replace(result, **heads)) | {"row_counts": counts}


def _respelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {_respelled(key): _respelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_respelled(item) for item in value]
    return encodable(value) if isinstance(value, str) else value
