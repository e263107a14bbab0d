"""The native work on whole columns, against plain Python."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile.meaning.paths import Paths
from tb_tpu_profile.meaning.text_columns import contains, distinct_matches
from tb_tpu_profile.model.columns import null_unless, only_where, rearranged, take_or_null, to_numpy
from tb_tpu_profile.model.grouping import Groups, distinct_values
from tb_tpu_profile.model.hlo.columns import positions

texts = st.none() | st.text("ab/é", max_size=5)
rows = st.lists(st.tuples(texts, st.none() | st.integers(-1, 1), st.booleans()), max_size=30)


def columns(rows):
    """Slices, as most columns are. The texts' nulls lie over bytes that must not count."""
    text, number, flag = zip(("x", 0, True), *rows, strict=True)
    known = np.array([each is not None for each in text])
    text = only_where(pa.array(["ab" if each is None else each for each in text]), known)
    return text[1:], pa.array(number, pa.int64())[1:], np.array(flag)[1:]


@given(rows)
def test_groups_are_numbered_in_order_of_appearance(rows):
    groups, distinct = Groups(*columns(rows)), list(dict.fromkeys(rows))
    assert groups.of_row.tolist() == [distinct.index(row) for row in rows]
    assert groups.first.tolist() == [rows.index(row) for row in distinct]


@given(st.integers(6, 26), st.lists(st.none() | st.tuples(st.integers(0, 25), st.booleans())))
def test_short_texts_that_recur_differ_by_any_one_byte(size, changes):
    changed = [c and f"{'a' * (c[0] % size)}b".ljust(size + c[1], "a") for c in changes]
    texts = [None, *(["a" * size, *changed] * 70)]
    column = only_where(pa.array([t or "a" * size for t in texts]), np.array(texts, bool))
    distinct = list(dict.fromkeys(texts))
    assert Groups(column).of_row.tolist() == [distinct.index(text) for text in texts]


ids = st.lists(st.builds(int.__lshift__, st.integers(-3, 9), st.sampled_from([0, 10, 32, 59])))


@given(ids, ids)
def test_an_id_is_found_at_its_first_place(known, wanted):
    found = positions(np.array(known, np.int64), np.array(wanted, np.int64))
    assert found.tolist() == [known.index(each) if each in known else -1 for each in wanted]


def test_many_groups():
    keys = np.random.default_rng(0).integers(0, 30_000, 100_000)
    first = np.sort(np.unique(keys, return_index=True)[1])
    for groups in (Groups(keys), Groups(pa.array(keys).cast(pa.large_string()))):
        assert (groups.first == first).all()
        assert (keys[first][groups.of_row] == keys).all()


@given(rows)
def test_distinct_values_give_the_column_back(rows):
    distinct, place = distinct_values(columns(rows)[0])
    assert distinct.to_pylist() == [
        each for each in {row[0]: 0 for row in rows} if each is not None
    ]
    assert take_or_null(distinct, place).to_pylist() == [row[0] for row in rows]


@given(rows, st.text("ab/é", min_size=1, max_size=3))
def test_a_part_is_found_only_within_one_text(rows, part):
    text, _, wanted = columns(rows)
    expected = [is_wanted and part in (each or "") for each, _, is_wanted in rows]
    assert contains(text, part, wanted).tolist() == expected


@given(st.sampled_from(["ab", "aab", "bba", "b"]), st.integers(0, 200), st.integers(0, 200))
def test_a_part_of_common_letters_is_found_anywhere_in_long_texts(part, before, after):
    texts = ["a-b-" * 40, "-" * before + part + "-" * after, "b-a-" * 20 + part[:-1], part[-1:]]
    assert contains(pa.array(texts), part).tolist() == [part in each for each in texts]


@given(rows)
def test_paths_join_their_pieces_again(rows):
    expected = ["/".join(filter(None, (row[0] or "").split("/"))) or None for row in rows]
    assert Paths.of(columns(rows)[0]).joined().to_pylist() == expected


@given(
    st.lists(st.lists(st.sampled_from(["a", "ab", "f(a", "a)", '"', ""]), max_size=5).map("/".join))
)
def test_a_path_is_cut_alike_alone_and_after_others(names):
    def pieces(names):
        return Paths.of(pa.array(names, pa.string())).lists().to_pylist()

    assert pieces(names) == [pieces([name])[0] for name in names]


@given(st.integers(0, 20), st.integers(0, 9))
def test_a_long_slice_of_flags_converts_to_its_own_values(start, more):
    flags = np.random.default_rng(0).random(5000) < 0.5
    own = slice(start, 4500 + more)
    assert to_numpy(pa.array(flags)[own]).tolist() == flags[own].tolist()


@given(rows.filter(len), st.sampled_from([5, 5000]))
def test_rows_of_a_table_are_taken_alike_whether_few_or_many(rows, count):
    wanted = np.random.default_rng(0).integers(-1, len(rows), count)
    whole = pa.array(np.arange(-1, len(rows)) / 2)[1:]
    table = pa.table([*columns(rows)[:2], whole], ["text", "number", "whole"])
    expected = table.take(pa.array(wanted, mask=wanted < 0))
    assert take_or_null(table, wanted).equals(expected)


def test_a_column_of_few_values_is_not_taken_for_the_one_before():
    texts = pa.array(["ab", "c"] * 3000)
    same_bytes = pa.array(["a", "bc"] * 3000)
    with_nulls = only_where(texts, np.arange(6000) > 0)
    for column in (texts, texts, texts[1:], texts[:-1], same_bytes, with_nulls, texts):
        expected = [text == "ab" for text in column.to_pylist()]
        assert distinct_matches(column, "^ab$").tolist() == expected


@given(st.lists(st.text("abc", max_size=14), max_size=5))
def test_a_stretch_of_a_path_that_repeats_stands_once(paths):
    def once(path):
        for n in range(1, 9):
            again = [i for i in range(len(path) - 2 * n + 1) if path[i:][:n] == path[i + n :][:n]]
            path = [each for at, each in enumerate(path) if not any(0 <= at - i < n for i in again)]
        return path

    found = Paths.of(pa.array(map("/".join, paths), pa.string())).without_repeats()
    assert found.lists().to_pylist() == [once(list(path)) for path in paths]


@pytest.mark.parametrize("rows", [[], [20, *range(15), 29], list(range(29, -1, -1)), [3, 3, 4]])
def test_rearranging_gives_what_taking_does(rows):
    table, rows = pa.table({"name": list(map(str, range(30)))}), np.array(rows, np.int64)
    assert rearranged(table, rows).equals(table.take(rows))


def test_a_table_that_is_nearly_in_order_is_not_copied():
    table = pa.table({"n": np.arange(30)})
    chunks = rearranged(table, np.array([*range(10), 29, *range(10, 29)]))["n"].chunks
    assert {chunk.buffers()[1].address for chunk in chunks} == {
        table["n"].chunk(0).buffers()[1].address
    }


def test_texts_of_rearranged_rows_stay_whole_when_some_become_null():
    texts = pa.array(["aa", "bbb", "c", "dddd"])
    kept = null_unless(
        np.array([True, False, True, True]), pa.chunked_array([texts[1:], texts[:1]])
    )
    kept.validate(full=True)
    assert kept.to_pylist() == ["bbb", None, "dddd", "aa"]
