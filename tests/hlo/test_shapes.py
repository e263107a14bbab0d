import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile.model.hlo.shapes import Shape, operand_shapes, parse_shape, result_shape


@pytest.mark.parametrize(
    ("text", "unpadded", "padded"),
    [
        ("f32[]", 4, 4),
        ("f32[]{:T(128)}", 4, 512),
        ("bf16[3,130]{1,0:T(8,128)(2,1)S(1)}", 780, 4096),
        ("f32[128,3]{1,0:T(8,128)}", 1536, 65536),
        ("f32[128,3]{0,1:T(8,128)}", 1536, 4096),
        ("f32[2,3,5]{2,1,0:T(*,4,8)}", 120, 256),
        ("s4[9]{0}", 9, 9),
        ("s4[9]{0:E(4)}", 5, 5),
        ("u8[10]{0:L(16)}", 10, 16),
        ("f8e4m3fn[<=6,0]{1,0}", 0, 0),
        ("(c64[2]{0}, (pred[3]{0}, token[]), ())", 19, 19),
    ],
)
def test_sizes(text, unpadded, padded):
    shape = parse_shape(text)
    assert (shape.text, shape.unpadded_bytes, shape.padded_bytes) == (text, unpadded, padded)


def test_the_parts_of_a_layout():
    shape = parse_shape("bf16[3,130]{1,0:T(8,128)(2,1)S(1)} and more")
    assert (shape.tiling, shape.memory_space, shape.padded_dims) == ("T(8,128)(2,1)", 1, (8, 256))


def test_shapes_in_an_instruction():
    text = (
        "%f = (f32[2]{0:S(5)}, u32[]) fusion(s8[4]{0} %a.1, /*index=5*/(f32[], f32[]) %b), x=y[1]"
    )
    assert result_shape(text).at([0]).memory_space == 5
    assert [shape.text for shape in operand_shapes(text)] == ["s8[4]{0}", "(f32[], f32[])"]


@pytest.mark.parametrize("text", ["", "unknown", "[3,4]", "name[3]", "(f32[]", "(" * 5000])
def test_what_is_no_shape(text):
    assert parse_shape(text) is None


@st.composite
def arrays(draw):
    dims = draw(st.lists(st.integers(1, 9), max_size=3))
    tiles = st.lists(st.integers(1, 5), min_size=1, max_size=2).map(lambda tile: (tuple(tile),))
    return Shape(
        draw(st.sampled_from(["f32", "bf16", "pred"])),
        tuple(dims),
        tuple(draw(st.permutations(range(len(dims))))) or None,
        draw(st.just(()) | tiles),
        memory_space=draw(st.integers(0, 5)),
    )


def tuples(parts):
    return st.lists(parts, max_size=7).map(lambda parts: Shape("tuple", parts=tuple(parts)))


@given(st.recursive(arrays(), tuples, max_leaves=12))
def test_text_reads_back(shape):
    assert parse_shape(shape.text) == shape


@given(arrays().filter(lambda shape: shape.tiles))
def test_padding_is_the_tiles_that_hold_an_element(shape):
    [tile], order = shape.tiles, (shape.minor_to_major or ())[::-1]
    steps = [1] * 3 + list(tile)
    touched = {
        tuple(index[dim] // step for dim, step in zip(order[::-1], steps[::-1], strict=False))
        for index in itertools.product(*map(range, shape.dims))
    }
    assert shape.padded_bytes == len(touched) * Shape(shape.element_type, tile).unpadded_bytes


@given(st.text("f32s[](){}<=,:TSEL*/0189 %", max_size=30))
def test_any_text_gives_a_shape_or_none(text):
    for shape in filter(
        None, [parse_shape("f32[" + text), *operand_shapes(f"%a = f32[] b({text}")]
    ):
        assert shape.padded_bytes >= shape.unpadded_bytes >= 0
