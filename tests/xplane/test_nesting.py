import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile.model.nesting import Nesting


def trees(start=0, end=64):
    """Properly nested spans as (start, end, depth), parents first."""

    @st.composite
    def spans(draw):
        def fill(low, high, depth):
            cuts = sorted(draw(st.sets(st.integers(low, high), max_size=6 - depth)))
            for begin, finish in zip(cuts[::2], cuts[1::2], strict=False):
                yield begin, finish, depth
                yield from fill(begin, finish, depth + 1)

        return list(fill(start, end, 0))

    return spans()


def nest(spans, **more):
    start, end = (np.array([span[i] for span in spans], np.int64) for i in (0, 1))
    return Nesting(start, end - start, **more)


@given(trees())
def test_self_time_is_the_time_that_a_span_is_innermost(spans):
    innermost = {tick: row for row, span in enumerate(spans) for tick in range(*span[:2])}
    nesting = nest(spans)
    assert nesting.self_ps.tolist() == [
        list(innermost.values()).count(r) for r in range(len(spans))
    ]
    assert nesting.depth.tolist() == [span[2] for span in spans]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=30))
def test_spans_of_one_depth_never_overlap(pairs):
    spans = sorted(
        ((start, start + length) for start, length in pairs), key=lambda s: (s[0], -s[1])
    )
    nesting = nest(spans)
    ends = {}
    for (start, end), depth, parent in zip(spans, nesting.depth, nesting.parent, strict=True):
        assert ends.get(depth, 0) <= start
        assert parent < 0 or (spans[parent][0] <= start and end <= spans[parent][1])
        ends[depth] = end
    assert (nesting.self_ps >= 0).all()


def test_a_wide_pile_reuses_its_rows():
    depth = nest([(start, start + 1000) for start in range(20_000)]).depth
    assert 999 <= depth.max() < 1100


def test_asynchronous_spans_take_no_time_from_others():
    kind = np.array([0, 1, 0], np.int32)
    nesting = nest([(0, 10), (1, 9), (2, 4)], kind=kind, apart=np.array([False, True]))
    assert nesting.parent.tolist() == [-1, -1, 0]
    assert nesting.self_ps.tolist() == [8, 8, 2]
