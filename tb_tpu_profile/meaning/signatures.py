"""What a compiled program takes and returns, from its HLO or else from the text of its ops."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field

from tb_tpu_profile.meaning.scopes import has_gradients
from tb_tpu_profile.meaning.text_columns import Texts, batches, captured, contains, plain
from tb_tpu_profile.model.columns import Rows, text_buffers
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.hlo.shapes import Shape, parse_shape
from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.native import _texts, _wire

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule

_INDEX_TYPES = {"s16", "s32", "s64", "u16", "u32", "u64"}
_ARRAY = r"[a-z][a-z0-9]*\[[\d,]*\]"
_PARAMETER = regex(r"(param|Arg_\d+|p\d+)(\.\d+)?")
# These take no time, so no op's text defines them.
_UNTIMED = regex(r"(bitcast|constant|reshape|tuple|call)(\.\d+)*|.*-.*")
_NO_WORK = ("parameter", "constant", "tuple", "get-tuple-element")
_LEAST_WEIGHT = 1024  # elements
_KEY_WORDS = 4
_IN_PLACE = (
    "dynamic-update-slice",
    "dynamic_update_slice",
    "scatter",
    "output_to_operand_aliasing",
)


def long_dims(shape: Shape) -> tuple[int, ...]:
    return tuple(size for size in shape.dims if size != 1)


def is_index(shape: Shape) -> bool:
    return shape.element_type in _INDEX_TYPES


def _is_matrix(shape: Shape) -> bool:
    return len(long_dims(shape)) >= 2 and not is_index(shape) and shape.element_type != "pred"


class Signature(Struct, frozen=True, dict=True):
    """Shapes have no layout, and are those of one device."""

    arguments: Counter[Shape]
    returned: Counter[Shape]  # from op text, only the arguments that are seen to be updated
    computed: frozenset[tuple[int, ...]]  # the `long_dims` of the activations
    is_whole: bool  # from the HLO; op text lacks the arguments that a loop or a bitcast takes
    has_gradients: bool
    has_scopes: bool  # without them, gradients cannot be seen
    has_loop: bool = False
    constants: Counter[Shape] = field(default_factory=Counter)  # weights that it closes over

    @cached_property
    def state(self) -> Counter[Shape]:
        """The matrices that it hands on to its next run."""
        both = self.arguments & self.returned
        return Counter({shape: count for shape, count in both.items() if _is_matrix(shape)})

    @cached_property
    def weights(self) -> Counter[Shape]:
        """The matrices that it only reads. A batch of numbers is among them."""
        read = self.arguments - self.returned + self.constants
        return Counter({shape: count for shape, count in read.items() if _is_matrix(shape)})

    @cached_property
    def widths(self) -> set[int]:
        """The likeliest sizes of a token's vector: those that most weights have as a side."""
        sides = Counter(size for shape in self.weights.elements() for size in set(shape.dims[-2:]))
        return {size for size, count in sides.items() if 2 * count > max(sides.values())}

    @cached_property
    def tokens(self) -> Shape | None:
        """The argument of integers for each of which it computes a vector."""
        cached = {long_dims(shape)[cut:] for shape in self.state for cut in range(3)}
        found = []
        for shape in filter(is_index, self.arguments):
            flat = (shape.elements,) if shape.elements > 1 else ()
            vectors = {(*rows, size) for rows in (long_dims(shape), flat) for size in self.widths}
            if vectors := vectors & self.computed:
                # A mask has a row of the cache for each of its elements, and a position is alone.
                rank = bool(shape.dims), not vectors <= cached, shape.elements, len(shape.dims)
                found.append((rank, shape.plain_text, shape))
        return max(found)[-1] if found else None

    @property
    def scalars(self) -> int:
        """How many arguments are no more than a number or a random key."""
        return sum(count for shape, count in self.arguments.items() if shape.elements <= _KEY_WORDS)

    @property
    def tokens_in_a_row(self) -> int:
        """How many tokens of each sequence one run makes, in a loop of its own."""
        if not self.has_loop or self.tokens is None:
            return 1
        made = (shape.elements for shape in self.returned - self.arguments if is_index(shape))
        count, rest = divmod(max(made, default=0), max(self.tokens.elements, 1))
        return 1 if rest else max(count, 1)


def total_bytes(shapes: Counter[Shape]) -> int:
    return sum(shape.unpadded_bytes * count for shape, count in shapes.items())


def rows_of(shape: Shape) -> tuple[int, ...]:
    """How a batch's tokens or vectors are arranged."""
    return shape.dims if is_index(shape) else shape.dims[:-1]


def row_count(shape: Shape) -> int:
    return math.prod(rows_of(shape))


def spelled(shapes: Counter[Shape], most: int | None = None) -> str:
    """Integers first, then the largest: `s32[640], bf16[5120,2560]`. Equal ones are counted."""
    ordered = sorted(shapes, key=lambda s: (not is_index(s), -s.elements, s.plain_text))
    texts = [f"{f'{shapes[s]} × ' * (shapes[s] > 1)}{s.plain_text}" for s in ordered]
    return ", ".join(texts if most is None or len(texts) <= most else [*texts[:most], "…"])


def _bare(shapes: Iterable[Shape | None]) -> Counter[Shape]:
    leaves = (leaf for shape in shapes if shape for leaf in shape.leaves)
    return Counter(Shape(leaf.element_type, leaf.dims) for leaf in leaves)


def _activations(shapes: Iterable[Shape | None]) -> frozenset[tuple[int, ...]]:
    return frozenset(long_dims(shape) for shape in _bare(shapes) if not is_index(shape))


def of_module(module: "HloModule") -> Signature | None:
    if not len(module) or (root := module.entry.root) is None:
        return None
    hlo = module.columns
    large = hlo.by_shape(lambda shape: shape.elements) >= _LEAST_WEIGHT
    made = np.unique(hlo.shape[~hlo.has_opcode(_NO_WORK)])
    shapes = (hlo.shapes[number] for number in made.tolist())
    constants = (hlo.shapes[number] for number in hlo.shape[hlo.has_opcode("constant") & large])
    return Signature(
        _bare(argument.shape for argument in module.arguments),
        _bare([root.shape]),
        _activations(shape for shape in shapes if not shape.is_tuple),
        is_whole=True,
        has_gradients=has_gradients(hlo.scopes),
        has_scopes=len(hlo.scopes) > 1,
        has_loop=bool(hlo.has_opcode("while").any()),
        constants=_bare(constants),
    )


def changes(module: "HloModule", weights: Collection[tuple[int, ...]]) -> bool:
    """Whether it scales or subtracts an array of these dimensions, outside a gradient's passes.

    Every optimizer does. Summing gradients, or dividing them by their number, does not.
    """
    hlo = module.columns
    rows = hlo.has_opcode(("multiply", "subtract")) & (
        hlo.by_shape(lambda s: s.dims in weights) > 0
    )
    scopes = hlo.scopes.take(np.unique(hlo.scope[rows])).drop_null()
    return not contains(scopes, "jvp(").all()


def only_differentiated(module: "HloModule") -> set[tuple[int, ...]]:
    """The dimensions of the weights whose gradients it returns, unless it also updates them."""
    if (own := of_module(module)) is None or not own.has_gradients:
        return set()
    weights = {shape.dims for shape in own.state}
    return set() if changes(module, weights) else weights


def _arrays_in(shapes: Texts) -> list[Shape | None]:
    texts = shapes.unique().drop_null().to_pylist()
    return [parse_shape(each) for each in set(re.findall(_ARRAY, " ".join(texts)))]


def _read_ops(lines: pa.Array) -> tuple[pa.Table, pa.Table]:
    """Each op's name and shape; and each operand's name, with the text that ends in its shape."""
    data, offsets = text_buffers(lines)
    head_ends, places = _texts.operands(data, offsets)

    def cut(starts: Rows, ends: Rows) -> pa.Array:
        found = _wire.gather(data, starts.astype(np.int64), ends - starts)
        return plain(pa.LargeStringArray.from_buffers(len(starts), *map(pa.py_buffer, found)))

    heads, names = cut(offsets[:-1], head_ends), cut(*places[2:])
    defined, results = captured(heads, r"^%?(?P<name>[\w.-]+) = (?P<shape>\(.*\)|\S+) [\w-]+\(")
    rows = np.flatnonzero(~contains(names, "-"))  # as in `_UNTIMED`, and most of a large program's
    rows = rows[Groups(names.take(rows)).first]
    in_place = np.any([contains(lines, sign) for sign in _IN_PLACE], axis=0)
    return (
        pa.table({"name": defined, "shape": results, "in_place": in_place}),
        pa.table({"name": names.take(rows), "before": cut(*places[:2, rows])}),
    )


def of_ops(texts: Texts, scopes: Texts) -> Signature | None:
    """An operand that no op defines is an argument."""
    known = (batch.drop_null() for batch in batches(texts))
    if not (read := [_read_ops(lines) for lines in known if len(lines)]):
        return None
    ops, operands = map(pa.concat_tables, zip(*read, strict=True))
    if ops["name"].null_count == len(ops):
        return None
    operands = operands.filter(pc.invert(pc.is_in(operands["name"], plain(ops["name"]))))
    operands = operands.take(Groups(operands["name"]).first)
    (shapes,) = captured(operands["before"], rf"[( /](?P<shape>{_ARRAY})(?:\{{[^{{}}]*\}})?$")
    pairs = zip(operands["name"].to_pylist(), shapes.to_pylist(), strict=True)
    outside = [(name, shape) for name, shape in pairs if shape]
    arguments = [shape for name, shape in outside if _PARAMETER.fullmatch(name)] or [
        shape for name, shape in outside if not _UNTIMED.fullmatch(name) and "[]" not in shape
    ]
    taken = _bare(map(parse_shape, arguments))
    updated = _bare(_arrays_in(ops["shape"].filter(ops["in_place"])))
    return Signature(
        taken,
        Counter({shape: taken[shape] for shape in updated}),
        _activations(_arrays_in(ops["shape"])),
        is_whole=False,
        has_gradients=has_gradients(scopes),
        has_scopes=scopes.null_count < len(scopes),
    )
