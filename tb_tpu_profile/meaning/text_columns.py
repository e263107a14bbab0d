"""Patterns on whole columns of text. Null matches nothing and stays null."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tb_tpu_profile.model.columns import (
    Ints,
    Mask,
    one_array,
    only_where,
    take_or_null,
    text_buffers,
    to_numpy,
)
from tb_tpu_profile.model.grouping import distinct_values
from tb_tpu_profile.native import _texts

Texts: TypeAlias = pa.Array | pa.ChunkedArray

T = TypeVar("T")

FEW_TEXTS = 500
_ROWS_AT_ONCE = 4096
NO_TEXT = pa.scalar(None, pa.string())
_last_numbered: dict[tuple[object, ...], tuple[pa.Array, Ints]] = {}


def plain(texts: Texts) -> pa.Array:
    return one_array(texts if texts.type == pa.string() else texts.cast(pa.string()))


def batches(texts: Texts) -> Iterator[pa.Array]:
    """At least one. Copying or splitting long texts all at once would take too much memory."""
    firsts = range(0, max(len(texts), 1), _ROWS_AT_ONCE)
    return (plain(texts.slice(first, _ROWS_AT_ONCE)) for first in firsts)


def matches(texts: Texts, pattern: str) -> Mask:
    """Marks the texts that contain a match of the RE2 `pattern`."""
    if texts.null_count == len(texts):
        return np.zeros(len(texts), bool)
    if pa.types.is_dictionary(texts.type):
        return np.concatenate([matches(batch, pattern) for batch in batches(texts)])
    if 2 * texts.null_count < len(texts):
        return to_numpy(pc.match_substring_regex(texts, pattern), unknown=False)
    found = to_numpy(texts.is_valid()).copy()  # Arrow would run the pattern on the nulls too
    found[found] = to_numpy(pc.match_substring_regex(texts.drop_null(), pattern))
    return found


def contains(texts: Texts, part: str, among: Mask | bool = True) -> Mask:
    """Far faster than a pattern: it searches the column's bytes as one, where they are."""
    return _searched(_texts.contain, texts, part, among)


def have_other_matrices(texts: Texts, dtype: str, among: Mask) -> Mask:
    """Marks the instructions that name an array of two dimensions or more in another type."""
    return _searched(_texts.have_other_matrices, texts, dtype, among)


def _searched(search: Callable[..., Mask], texts: Texts, part: str, among: Mask | bool) -> Mask:
    if not (wanted := to_numpy(texts.is_valid()) & among).any():
        return wanted
    array = one_array(texts)
    if not pa.types.is_dictionary(array.type):
        return search(*text_buffers(array), part.encode(), wanted.view(np.uint8))
    place, used = to_numpy(array.indices, unknown=0), np.zeros(len(array.dictionary), np.uint8)
    used[place[wanted]] = True
    return search(*text_buffers(array.dictionary), part.encode(), used)[place] & wanted


def distinct_matches(texts: Texts, pattern: str) -> Mask:
    """The same, for a column with few distinct values."""
    distinct, place = _few_values(one_array(texts))
    return np.append(matches(distinct, pattern), False).take(place)


def _few_values(texts: pa.Array) -> tuple[pa.Array, Ints]:
    """A column is asked many things in a row, and is recognised faster than it is numbered."""
    if len(texts) < _ROWS_AT_ONCE or pa.types.is_dictionary(texts.type):
        return distinct_values(plain(texts))
    digests = (xxhash.xxh3_128_digest(each or b"") for each in texts.buffers())
    key = (texts.type, texts.offset, len(texts), *digests)
    if (found := _last_numbered.get(key)) is None:
        _last_numbered.clear()
        found = _last_numbered[key] = distinct_values(plain(texts))
    return found


def captured(texts: Texts, pattern: str) -> list[pa.Array]:
    """The pattern's named groups, null where it does not match."""
    return pc.extract_regex(plain(texts), pattern).flatten()


def replaced(texts: Texts, pattern: str, replacement: str = "") -> pa.Array:
    return pc.replace_substring_regex(plain(texts), pattern, replacement)


def first_known(*columns: Texts) -> pa.Array:
    """`pc.coalesce`, which copies every text, only where more than one column has a say."""
    known = [plain(each) for each in columns if each.null_count < len(each)] or [plain(columns[0])]
    return known[0] if len(known) == 1 or not known[0].null_count else pc.coalesce(*known)


def only(texts: Texts, wanted: Mask) -> pa.Array:
    """Null in the other rows."""
    return only_where(plain(texts), wanted)


def blank_as_null(texts: Texts) -> pa.Array:
    texts = plain(texts)
    return only_where(texts, np.diff(text_buffers(texts)[1]) > 0)


def remembering_few(function: Callable[[pa.Array], T]) -> Callable[[pa.Array], T]:
    """A pod's hosts have the same names, and on few it is compiling patterns that takes time."""

    @functools.lru_cache(maxsize=8)
    def of_few(texts: tuple[str | None, ...]) -> T:
        return function(pa.array(texts, pa.string()))

    @functools.wraps(function)
    def wrapper(texts: pa.Array) -> T:
        return of_few(tuple(texts.to_pylist())) if len(texts) <= FEW_TEXTS else function(texts)

    return wrapper


def on_distinct(function: Callable[[pa.Array], pa.Array]) -> Callable[[Texts], pa.Array]:
    """The function sees each value once, and no null."""

    @functools.wraps(function)
    def wrapper(texts: Texts) -> pa.Array:
        distinct, place = distinct_values(plain(texts))
        found = function(distinct)
        return found if len(distinct) == len(texts) else take_or_null(found, place)

    return wrapper
