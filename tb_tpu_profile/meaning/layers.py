"""Which number in a scope counts the layers of a model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.paths import Paths
from tb_tpu_profile.meaning.text_columns import NO_TEXT, captured, matches, on_distinct, only
from tb_tpu_profile.model.columns import Mask
from tb_tpu_profile.model.grouping import Groups

_LAYER = r"(?i)((?:layer|block|stage)s?[_.\[-]?)\d+([_.)\]]|$)"
_LAYERS = r"(?i)(layer|block|stage)s?$"
_NUMBERED = r"(?s)^(?P<head>.*?[_./\[-])(?P<number>\d+)(?P<tail>(?:[_./)\]].*)?)$"
_NUMBERED_PLACES_TRIED = 4
_LEAST_REPEATS = 3  # `wi_0` and `wi_1` are two parts of a layer, not two layers


def folded(paths: Paths, of_parts: bool = False) -> pa.Array:
    """Replaces the number of a repeated layer by `*`: `layers_3/Dense_0` -> `layers_*/Dense_0`.

    That is the number of a layer, block or stage or, in a scope with none, the outermost number
    that takes several values. Inner numbers stay: they tell apart the parts of one layer.
    Parts end in no op, so there two numbered scopes that hold others are layers too.
    """
    return settled(*partly_folded(without_layers(paths), of_parts), of_parts)


def without_layers(paths: Paths) -> Paths:
    return paths.replaced(_LAYER, r"\1*\2")


def partly_folded(paths: Paths, of_parts: bool = False) -> tuple[pa.Array, Mask]:
    """Paths `without_layers`, as far as each tells by itself, and which the others must settle."""
    index = paths.where(r"^\d+$") & paths.after(paths.where(_LAYERS))
    paths = paths.respelled(index, pa.repeat("*", len(paths.words)))
    unsettled = ~paths.rows_with(paths.where(r"\*"))
    if unsettled.any():
        unsettled &= paths.rows_with(paths.where(r"\d"))
    paths = paths.replaced(r"^replica_\d+$", "replica_*")
    if of_parts:
        paths = paths.replaced(r"([^.])\.\d+$", r"\1")  # PyTorch/XLA counts each use of a scope
    return paths.joined(), unsettled


def settled(texts: pa.Array, unsettled: Mask, of_parts: bool = False) -> pa.Array:
    if not unsettled.any():
        return texts
    repeated = on_distinct(lambda distinct: _repeated(distinct, of_parts))
    return pc.coalesce(repeated(only(texts, unsettled)), texts)


def _repeated(rest: pa.Array, of_parts: bool) -> pa.Array:
    found, before = pa.nulls(len(rest), pa.string()), pa.repeat("", len(rest))
    for _ in range(_NUMBERED_PLACES_TRIED):
        head, number, rest = captured(rest, _NUMBERED)
        if head.null_count == len(head):
            break
        before = pc.binary_join_element_wise(before, head, "")
        place = Groups(before).of_row
        values = np.bincount(place[Groups(before, number).first])
        holds_others = np.bincount(place, matches(rest, "/") & of_parts) > 0
        starred = pc.binary_join_element_wise(before, rest, "*")
        here = (values + holds_others >= _LEAST_REPEATS)[place]
        found = pc.coalesce(found, pc.if_else(here, starred, NO_TEXT))
        before = pc.binary_join_element_wise(before, number, "")
    return found


@on_distinct
def fold_layers(scopes: pa.Array) -> pa.Array:
    return folded(Paths.of(scopes))
