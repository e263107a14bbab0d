"""Chrome trace JSON as text: the scanner against the json module, and files that are not whole."""

import json
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.readers.chrome import reader, scanning
from tb_tpu_profile.readers.enclosing import Slices
from tests.formats.traces import US, Read, complete, event

A, B = (json.dumps(complete(name, ts, 1, text="}]")) for ts, name in enumerate("ab"))

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
slices = st.fixed_dictionaries(
    {
        "ph": st.just("X"),
        "name": st.text(),
        "dur": st.integers(0, 10**9),
        "args": st.dictionaries(st.text(), values, max_size=4),
    },
    optional={"other": values},
)
layouts = st.fixed_dictionaries(
    {
        "indent": st.sampled_from([None, 0, 2, "\t"]),
        "sort_keys": st.booleans(),
        "ensure_ascii": st.booleans(),
    }
)


@given(st.lists(slices, max_size=6), values, layouts, st.sampled_from([16, 61, 1 << 20]))
def test_the_scanner_agrees_with_the_json_module(events, header, layout, piece_bytes):
    events = [{**event, "ts": number} for number, event in enumerate(events)]
    text = json.dumps({"a": header, "traceEvents": events, "z": header}, **layout)
    with mock.patch.object(scanning, "PIECE_BYTES", piece_bytes):
        read = Read(text)
    assert [row[2:] for row in read.slices] == [
        (event["name"], event["ts"] * US, event["dur"] * US) for event in events
    ]
    assert read.notices == {}
    for found, written in zip(read.arguments, events, strict=True):
        assert found.keys() == written["args"].keys()
        for key, value in written["args"].items():
            assert (found[key] if isinstance(value, str) else json.loads(found[key])) == value


@given(st.integers(0, 2 * 10**21), st.sampled_from("fe"))
def test_decimal_times_are_exact(ps, notation):
    read = Read(f'[{{"ph":"i","ts":{Decimal(ps).scaleb(-6):{notation}}}}]')
    assert read.facts.origin_ns * 1000 + read.slices[0][3] == ps


@given(st.integers(-(2**63), 2**64 - 1), st.booleans())
def test_integer_arguments_keep_their_64_bits(number, quoted):
    value = str(number) if quoted else number
    read = Read([complete("a", 0, 1, run_id=value, program_id=value, flops=value)])
    assert read.stat("run_id")["a"] % 2**64 == read.kind("a")["program_id"] == number % 2**64
    assert read.kind("a")["flops"] == (number if number < 2**63 else None)


@given(st.lists(st.booleans(), max_size=40))
def test_begins_and_ends_behave_as_a_stack(opens):
    stack, expected = [], []
    for time, is_begin in enumerate(opens):
        if is_begin:
            stack.append(time)
        elif stack:
            expected.append(("", stack[-1], time - stack.pop()))
    expected += [("", start, len(opens) - 1 - start) for start in stack]
    events = [event("B" if is_begin else "E", None, time) for time, is_begin in enumerate(opens)]
    assert Read(events[::-1]).spans == sorted(expected)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(0, 5)), unique=True),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1),
)
def test_slices_around_a_time_agree_with_a_search(spans, times):
    found = Slices(*np.array(spans, np.int64).reshape(-1, 3).T).around(*np.array(times).T)
    for (thread, time), enclosing, following in zip(times, *found, strict=True):
        ordered = sorted((s, -d, n) for n, (t, s, d) in enumerate(spans) if t == thread)
        around = [n for start, minus, n in ordered if start <= time <= start - minus]
        later = [n for start, _, n in ordered if start >= time]
        assert (enclosing, following) == ([-1, *around][-1], [*later, -1][0])


@pytest.mark.parametrize(
    "text", [f"[{A},{B}", f"[{A},{B},\n", f"[{A},{B},]", f"\ufeff[{A},\r\n{B}]", f"{A}\n{B}\n"]
)
def test_forms_that_writers_leave_on_purpose(text):
    read = Read(text)
    assert (read.names, read.notices) == (["a", "b"], {})
    assert reader.looks_like(text.encode())


@pytest.mark.parametrize("opening", ["[", '{"traceEvents": ['])
def test_a_file_cut_anywhere_in_an_event_yields_those_before(opening):
    for length in range(1, len(B)):
        read = Read(f"{opening}{A},{B[:length]}")
        assert (read.names, read.notices) == (["a"], {"truncated": 1})


def test_an_object_left_open_is_reported():
    assert Read(f'{{"traceEvents": [{A},').notices == {"truncated": 1}


@pytest.mark.parametrize("piece_bytes", [32, 1 << 20])
def test_reading_resumes_after_a_broken_event(piece_bytes):
    broken = '{"ph":"X","args":{"run_id":5},"name":"say "hi"","ts":0,"dur":1,"args":{"x":{}}}'
    with mock.patch.object(scanning, "PIECE_BYTES", piece_bytes):
        read = Read(f"[{A},{broken},{B}]")
    assert (read.names, read.notices, read.stat("run_id")) == (["a", "b"], {"damaged": 1}, {})


def test_text_that_is_not_quite_json_is_kept():
    read = Read(b'[{"ph":"i","ts":0,"name":"C:\\Users\t\xff\\ud800","args":{"x":NaN}}]')
    assert (read.names, read.arguments) == (["C:\\Users\t\ufffd\ufffd"], [{"x": "NaN"}])


def test_a_second_trace_in_the_file_is_reported():
    assert Read(f"[{A}][{B}]").notices == {"trailing-text": 1}


def test_an_event_far_longer_than_usual():
    text = "x" * 3_000_000
    assert Read([complete("a", 0, 1, text=text)]).arguments == [{"text": text}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("<html>", "not JSON"),
        ('{"name": "package"}', "traceEvents"),
        ('[{"name": "row"}]', "none of its elements"),
        ('{"metadata": {"a"', "breaks off"),
        ('[{"ph": "X", "ts', "before its first whole event"),
        ("[" + '{"a":' * 100_000, "before its first whole event"),
    ],
    ids=range(7),
)
def test_what_holds_no_events_is_refused_with_the_cause(text, cause):
    with pytest.raises(DamagedError, match=cause):
        Read(text)
