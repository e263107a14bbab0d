"""Checking a view's options, which may arrive as text, against its annotations."""

import functools
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal

from tb_tpu_profile.model.errors import UsageError

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


@functools.cache
def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    signature = inspect.signature(function, eval_str=True)
    return {n: p for n, p in signature.parameters.items() if p.kind is p.KEYWORD_ONLY}


def coerce_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    known = parameters(function)
    coerced = {}
    for spelled, value in options.items():
        name = spelled.replace("-", "_")
        if name not in known:
            choices = ", ".join([*known, "hosts"])
            raise UsageError(f"There is no option {spelled!r}. This view takes: {choices}.")
        if value is None:
            continue
        try:
            coerced[name] = _coerce(value, known[name].annotation)
        except (ValueError, TypeError, KeyError, OverflowError):
            expected = describe(known[name].annotation)
            raise UsageError(f"The option {name} must be {expected}, not {value!r}.") from None
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in coerced:
            raise UsageError(f"The option {name} is required.")
    return coerced


def _without_none(annotation: Any) -> Any:
    if typing.get_origin(annotation) in (types.UnionType, typing.Union):
        return next(arg for arg in typing.get_args(annotation) if arg is not type(None))
    return annotation


def describe(annotation: Any) -> str:
    annotation = _without_none(annotation)
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "one of " + ", ".join(map(str, args))
    return f"a comma-separated list, each {describe(args[0])}" if origin else _NOUNS[annotation]


def _coerce(value: Any, annotation: Any) -> Any:
    annotation = _without_none(annotation)
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return {str(choice): choice for choice in args}[str(value)]
    if origin is not None:
        items = filter(None, value.split(",")) if isinstance(value, str) else value
        return (tuple if origin is tuple else list)(_coerce(item, args[0]) for item in items)
    if annotation is bool:
        return _BOOLEANS[str(value).lower()]
    if annotation is str:
        return str(value)
    if not math.isfinite(float(value)):
        raise ValueError(value)
    if annotation is float:
        return float(value)
    # Browsers write large whole numbers with an exponent, and zoomed times have a fraction.
    whole = round(float(value)) if "." in str(value) or "e" in str(value).lower() else int(value)
    if abs(whole) >= 2**62:
        raise OverflowError(value)
    return whole
