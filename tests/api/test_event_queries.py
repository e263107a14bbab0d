import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_tpu_profile import open_run
from tests.support.shared import CORPUS, needs_corpus
from tests.support.xspace import NS, Space

UNIX_NS = 1_700_000_000_000_000_001
times = st.integers(0, 300)


@given(st.lists(st.tuples(times, times), min_size=1, max_size=30), times, times)
def test_queries_agree_with_brute_force(tmp_path_factory, pairs, low, high):
    space = Space()
    plane = space.plane("/host:CPU")
    lines = [plane.line(name, UNIX_NS) for name in "ab"]
    for number, (start, duration) in enumerate(pairs):
        lines[number % 2].event("e", start * NS, duration * NS)
    run = open_run(space.save(tmp_path_factory.mktemp("logs")))
    spans = sorted((UNIX_NS + start, UNIX_NS + start + duration) for start, duration in pairs)
    low, high = sorted((UNIX_NS + low, UNIX_NS + high))

    def found(table):
        return sorted(zip(table["start_ns"].to_pylist(), table["end_ns"].to_pylist(), strict=True))

    assert run.events()["start_ns"].to_pylist() == [start for start, _ in spans]
    assert run.events("end")["end_ns"].to_pylist() == sorted(end for _, end in spans)
    assert found(run.events_at(low)) == [s for s in spans if s[0] <= low <= s[1]]
    assert found(run.events_within(low, high)) == [s for s in spans if low <= s[0] and s[1] <= high]
    touching = [s for s in spans if s[0] <= high and low <= s[1]]
    assert found(run.events_within(low, high, overlap=True)) == touching
    assert len(run.events_within(0, float("inf"))) == len(spans)


def test_an_unknown_order_is_refused(tmp_path):
    space = Space()
    space.plane("/host:CPU").line("main").event("e", 0, 1)
    with pytest.raises(ValueError, match="start"):
        open_run(space.save(tmp_path)).events("name")


@needs_corpus
def test_smdebugs_known_answers():
    run = open_run(CORPUS / "tf2-smdebug-trace-json")
    assert len(run.events()) == 1663
    assert len(run.events_at(15_013_686)) == 21
    assert len(run.events_within(0, 15_013_686)) == 1005
