"""How much memory and disk the user allows."""

import contextlib
import functools
import os


def cache_bytes() -> int:
    chosen = _chosen("TB_TPU_PROFILE_CACHE_GIB")
    return 20 << 30 if chosen is None else chosen


def memory_bytes() -> int:
    if (chosen := _chosen("TB_TPU_PROFILE_MEMORY_GIB")) is not None:
        return chosen
    with contextlib.suppress(AttributeError, ValueError, OSError):
        return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4, 8 << 30)
    return 4 << 30


def _chosen(variable: str) -> int | None:
    text = os.environ.get(variable)
    return _parsed(variable, text) if text else None


@functools.cache  # so that it warns once
def _parsed(variable: str, gibibytes: str) -> int | None:
    try:
        return int(float(gibibytes) * 2**30)
    except (ValueError, OverflowError):
        import logging

        message = "%s is ignored: %r is not a number."
        logging.getLogger(__name__).warning(message, variable, gibibytes)
        return None
