"""What an instruction's text says of the arrays that it reads and writes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.text_columns import (
    Texts,
    batches,
    captured,
    contains,
    matches,
    on_distinct,
    plain,
    replaced,
)
from tb_tpu_profile.model.columns import Floats, Mask, Rows, one_array, only_where, to_numpy

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.shapes import Shape

_ARRAY = r"(?:^|[(/])(?P<array>[a-z]\w*\[[\d,<=]*\](?:\{[^}]*\})?)"
_OPCODE = r"^[a-z][\w-]*\("


class Arrays(Struct, frozen=True):
    """Array i is `spellings[spelling[i]]`, in the text `row[i]`. Layers repeat their shapes."""

    text_count: int
    row: Rows
    spelling: Rows
    spellings: pa.Array
    is_operand: Mask

    @classmethod
    def of(cls, texts: Texts) -> "Arrays":
        heads = replaced(texts, r"(?s)\), [a-z_]+=.*")  # attributes may repeat shapes
        lists = pc.split_pattern(heads.fill_null(""), " ")
        words = lists.flatten().dictionary_encode()
        word, row = to_numpy(words.indices), to_numpy(pc.list_parent_indices(lists))
        opcode = matches(words.dictionary, _OPCODE)[word]
        is_operand = np.maximum.accumulate(np.where(opcode, row, -1)) == row
        arrays = captured(words.dictionary, _ARRAY)[0].dictionary_encode()
        spelling = to_numpy(arrays.indices, unknown=-1)[word]
        kept = spelling >= 0
        return cls(len(texts), row[kept], spelling[kept], arrays.dictionary, is_operand[kept])

    def shapes(self) -> list["Shape | None"]:
        """Beside `spellings`."""
        from tb_tpu_profile.model.hlo.shapes import parse_shape

        return list(map(parse_shape, self.spellings.to_pylist()))

    def sums(self, *measures: Callable[["Shape"], float]) -> list[Floats]:
        """Each measure, summed over the arrays of each text."""
        shapes = self.shapes()
        each = ([min(of(shape), 1e30) if shape else 0 for shape in shapes] for of in measures)
        weights = (np.array(values, float)[self.spelling] for values in each)
        return [np.bincount(self.row, weight, self.text_count).astype(float) for weight in weights]


def hbm_shares(texts: Texts) -> Floats:
    """How much of each op's arrays lies in HBM, by size. NaN where its text does not tell."""
    shares = np.where(to_numpy(texts.is_valid()), 1.0, np.nan)
    rows = np.flatnonzero(contains(texts, "S("))
    if len(rows := rows[matches(texts.take(rows), r"S\([1-9]")]):
        shares[rows] = np.concatenate([*map(_hbm_shares, batches(texts.take(rows)))])
    return shares


def _hbm_shares(texts: pa.Array) -> Floats:
    arrays = Arrays.of(texts)
    hbm, whole = arrays.sums(
        lambda shape: shape.padded_bytes * (not shape.memory_space),
        lambda shape: shape.padded_bytes,
    )
    # Where operands are printed without their shapes, the result alone says too little.
    told = np.bincount(arrays.row, arrays.is_operand, len(texts)) > 0
    return np.where(told, hbm / np.maximum(whole, 1), np.nan)


def plain_result_shapes(shapes: Texts, texts: Texts) -> pa.Array:
    """Without layouts. Where a shape is null, it is taken from the text."""
    needed = batches(only_where(one_array(texts), to_numpy(shapes.is_null())))
    in_text = [captured(each, r"^\S+ = (?P<shape>\(.*?\)|\S+) [\w-]+\(")[0] for each in needed]
    return _without_layouts(pc.coalesce(plain(shapes), pa.concat_arrays(in_text)))


@on_distinct
def _without_layouts(shapes: pa.Array) -> pa.Array:
    return replaced(shapes, r"\{[^}]*\}|/\*.*?\*/")


def matrix_operands(text: str) -> list[tuple[str, str]]:
    """The name and shape of each operand that has two dimensions or more."""
    words = Arrays.of(pa.array([text]))
    shapes = words.spellings.take(words.spelling[words.is_operand]).to_pylist()
    names = [word.strip("%,)") for word in text.partition(" = ")[2].split() if word[0] == "%"]
    plain_shapes = (shape.partition("{")[0] for shape in shapes)
    return [pair for pair in zip(names, plain_shapes, strict=False) if "," in pair[1]]


def xprof_flags(text: str, provenance: str) -> tuple[bool, bool]:
    """Whether XProf calls an op rematerialised, and whether outside compilation."""
    recomputed = ".remat" in text.partition("=")[0] or "rematted_computation" in provenance
    to_host = "send-done" in text and "is_host_transfer=true" in text
    return recomputed, to_host or provenance.endswith((":XlaSendToHost", ":XlaRecvFromHost"))
