"""Sizes that the user sets in the environment."""

import functools
import logging
import os


def size_from(variable: str) -> int | None:
    """In bytes, from a number of GiB. None if it is not set."""
    text = os.environ.get(variable)
    return _parsed(variable, text) if text else None


@functools.cache  # so that it warns once
def _parsed(variable: str, text: str) -> int | None:
    try:
        return int(float(text) * 2**30)
    except (ValueError, OverflowError):
        logging.getLogger(__name__).warning("%s is ignored: %r is not a number.", variable, text)
        return None
