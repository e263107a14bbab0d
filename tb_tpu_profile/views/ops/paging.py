"""Which rows of a long table a reply holds. The page, its link and its CSV all come from here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.op_names import op_stems
from tb_tpu_profile.model.columns import Ints, Mask, to_numpy
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.views.replies import Reply

_ROWS_AT_ONCE = 1 << 14


class Paging(Reply):
    row_count: int  # that match the search
    all_row_count: int
    offset: int
    selected_index: int | None  # among those that match
    known_columns: list[str]  # that have a value in some row, matching or not
    largest_share: float | None


class Page(NamedTuple):
    shown: Ints
    rest: Ints  # the matching rows after them
    paging: Paging


def containing(table: pa.Table, columns: Sequence[str], search: str) -> Mask:
    """The rows whose texts hold every word of `search`, in any case."""
    found = np.ones(len(table), bool)
    words = pc.utf8_lower(pa.array(search.split(), pa.string())).to_pylist()
    for first in range(0, len(table) * bool(words), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        texts = (table[name][rows].cast(pa.string()).fill_null("") for name in columns)
        joined = pc.utf8_lower(pc.binary_join_element_wise(*texts, " "))
        for word in words:
            found[rows] &= to_numpy(pc.match_substring_regex(joined, _literal(word)))
    return found


def _literal(word: str) -> str:
    """Arrow finds a pattern several times as fast as a plain text."""
    return "".join(rf"\x{{{ord(letter):x}}}" for letter in word[:1000])


def _ordered(rows: pa.Table, found: Mask, sort: str | None) -> Ints:
    kept = np.flatnonzero(found)
    if not sort:
        return kept
    name = sort.removeprefix("-")
    if name not in rows.column_names:
        choices = ", ".join(rows.column_names)
        raise UsageError(f"sort must be a column, with - before it to descend: {choices}.")
    column = rows[name].take(kept)
    keys = {"value": column}
    if pa.types.is_null(column.type):
        return kept
    if pa.types.is_string(column.type):  # `fusion.9` before `fusion.10`
        stems = op_stems(column)
        keys = {"stem": pc.utf8_lower(stems), "length": pc.binary_length(column), **keys}
    way = "ascending" if name == sort else "descending"
    return kept[to_numpy(pc.sort_indices(pa.table(keys), [(key, way) for key in keys]))]


def arranged(rows: pa.Table, texts: Sequence[str], search: str, sort: str | None) -> pa.Table:
    return rows.take(_ordered(rows, containing(rows, texts, search), sort))


def page_of(
    rows: pa.Table,
    found: Mask,
    sort: str | None,
    offset: int | None,
    limit: int | None,
    selected: int | None = None,
) -> Page:
    """Unknown values come last in either direction, and equal ones keep the rows' own order."""
    if limit is not None and limit < 1:
        raise UsageError(f"limit must be at least 1, not {limit}.")
    if offset is not None and offset < 0:
        raise UsageError(f"offset must be at least 0, not {offset}.")
    order, first = _ordered(rows, found, sort), offset or 0
    end = len(order) if limit is None else first + limit
    places = np.flatnonzero(order == (-1 if selected is None else selected))
    paging = Paging(
        row_count=len(order),
        all_row_count=len(rows),
        offset=first,
        selected_index=int(places[0]) if len(places) else None,
        known_columns=[name for name in rows.column_names if _tells(rows[name])],
        largest_share=pc.max(rows["share"]).as_py(),
    )
    return Page(order[first:end], order[end:], paging)


def _tells(column: pa.ChunkedArray) -> bool:
    return column.null_count < len(column)


def shaped(table: pa.Table, row: type[Reply]) -> pa.Table:
    """With exactly the columns of `row`; those that it lacks are unknown."""
    names = row.__struct_fields__
    columns = (table[n] if n in table.column_names else pa.nulls(len(table)) for n in names)
    return pa.table(list(columns), names=list(names))


def row_where(table: pa.Table, **values: object) -> int | None:
    found = np.ones(len(table), bool)
    for name, value in values.items():
        found &= to_numpy(pc.equal(table[name], value), unknown=False)
    return int(found.argmax()) if found.any() else None
