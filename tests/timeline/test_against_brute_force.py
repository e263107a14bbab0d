"""Every timeline reply must agree with a plain reading of the `events` table."""

import bisect
import collections
import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile.api.sql import query
from tb_tpu_profile.native import _viewport
from tb_tpu_profile.store.opening import open_profile
from tests.support.timelines import ask, tracks_of, unpack
from tests.support.xspace import Space

NAMES = ("alpha", "Alphabet", "beta", "gamma.1", "gamma.2")
spans = st.tuples(st.integers(0, 300), st.integers(0, 3) | st.integers(0, 200))
small_runs = st.lists(  # hosts, of threads, of events
    st.lists(
        st.lists(st.tuples(st.sampled_from(NAMES), spans), min_size=1, max_size=25),
        min_size=1,
        max_size=3,
    ),
    min_size=1,
    max_size=2,
)
HOST_DELAY_NS = 1


class Run:
    def __init__(self, folder, hosts, scale=1):
        for number, threads in enumerate(hosts):
            space = Space(start_ns=10**18 + number * HOST_DELAY_NS)
            plane = space.plane("/host:CPU")
            for index, events in enumerate(threads):
                line = plane.line(f"thread {index}")
                for name, (start, duration) in events:
                    line.event(name, start * scale, duration * scale)
            path = space.save(folder, f"host-{number}")
        self.profile = open_profile(path)
        self.layout = ask(self.profile, "layout", derived=False)
        keys = {(t["host"], t["name"]): t["key"] for t in tracks_of(self.layout)}
        self.keys = list(keys.values())
        rows = query(self.profile, "SELECT * FROM events WHERE NOT derived ORDER BY start_ps, id")
        self.events = [
            {
                **row,
                "key": keys[row["host"], row["track"]],
                "end_ps": row["start_ps"] + row["duration_ps"],
            }
            for row in rows.to_pylist()
        ]
        assert len(self.events) == sum(len(events) for threads in hosts for events in threads)

    def lanes(self, start, end, wanted=lambda event: True):
        lanes = collections.defaultdict(list)
        for event in filter(wanted, self.events):
            if event["start_ps"] < end and (event["end_ps"] > start or event["start_ps"] >= start):
                lanes[event["key"], event["depth"]].append(event)
        return lanes


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return lambda hosts, scale=1: Run(tmp_path_factory.mktemp("run"), hosts, scale)


@pytest.fixture(scope="module")
def crowded(build):
    """Lanes long enough to need three levels of the tree, with pauses and a few long events."""
    chance = random.Random(1)

    def thread(count):
        events, time = [], 0
        for _ in range(count):
            duration = int(chance.paretovariate(1.1) * 40) * (chance.random() > 0.05)
            events.append((chance.choice(NAMES), (time, duration)))
            if chance.random() < 0.3:
                events.append((chance.choice(NAMES), (time + duration // 4, duration // 2)))
            time += duration + int(chance.paretovariate(1.5) * 5) - 5
        return events

    return build([[thread(9000), thread(700)], [thread(1500)]])


def buckets_of(events, bucket):
    """The rule, said plainly: by start, and an event as long as a bucket stands alone."""

    def place(event):
        return event["start_ps"] // bucket, event["duration_ps"] >= bucket and event["id"] + 1

    return [list(group) for _, group in itertools.groupby(events, place)]


def check_lanes(layers, expected, start, end, pixels, tick):
    finest = next(2**power for power in itertools.count() if 2**power * pixels >= end - start)
    lanes = unpack(layers)
    assert {key for key, (_, slices) in lanes.items() if slices} == set(expected)
    for key, (doublings, slices) in lanes.items():
        groups = buckets_of(expected.get(key, []), finest << doublings)
        assert [found.count for found in slices] == [len(group) for group in groups]
        for found, group in zip(slices, groups, strict=True):
            (event,) = (event for event in group if event["id"] == found.id)
            assert event["duration_ps"] == max(other["duration_ps"] for other in group)
            assert found.name in (None, event["name"])
            assert found.left == (max(group[0]["start_ps"], start) - start) // tick
            assert found.right == (min(group[-1]["end_ps"], end) - start) // tick
            extent = group[-1]["end_ps"] - group[0]["start_ps"]
            if len(group) > 1 and extent:
                busy = sum(other["duration_ps"] for other in group)
                assert found.shade == min(4 * busy // extent, 3)


def check_viewport(run, start, end, pixels):
    window = {"start_ps": start, "end_ps": end, "pixels": pixels}
    reply = ask(run.profile, "viewport", **window, tracks=run.keys, search="ALPHA")
    check_lanes(reply["layers"], run.lanes(start, end), start, end, pixels, reply["tick_ps"])
    matching = run.lanes(start, end, lambda event: "alpha" in event["name"].lower())
    check_lanes(reply["matches"], matching, start, end, pixels, reply["tick_ps"])


@given(
    small_runs,
    st.sampled_from([1, 7, 10**9]),
    st.integers(-50, 500),
    st.integers(1, 1500),
    st.integers(1, 64),
)
@settings(max_examples=20)
def test_a_viewport_of_any_small_run(build, hosts, scale, start, length, pixels):
    check_viewport(build(hosts, scale), start * scale, (start + length) * scale, pixels)


@given(st.floats(0, 1), st.floats(0, 5), st.sampled_from([1, 2, 3, 50, 1600, 30_000]))
def test_any_viewport_of_a_crowded_run(crowded, where, zoom, pixels):
    length = max(int(crowded.layout["end_ps"] / 10**zoom), 1)
    start = int((crowded.layout["end_ps"] - length) * where)
    check_viewport(crowded, start, start + length, pixels)


@given(st.integers(1, 3000), st.integers(1, 3000))
@settings(max_examples=10)
def test_the_first_screen_stands_for_every_event(crowded, limit, pixels):
    screen = ask(crowded.profile, limit=limit, pixels=pixels)
    by_id = {event["id"]: event for event in crowded.events}
    counts = collections.Counter()
    for track in screen["slices"]:
        for i, id in enumerate(track["id"]):
            event = by_id[id]
            assert (track["track"], screen["names"][track["name"][i]]) == (
                event["key"],
                event["name"],
            )
            assert all(track[key][i] == event[key] for key in ("start_ps", "duration_ps", "depth"))
            counts[event["key"], event["depth"]] += track["count"][i]
    assert counts == collections.Counter((event["key"], event["depth"]) for event in crowded.events)
    assert screen["event_count"] == len(crowded.events)
    assert sum(len(track["id"]) for track in screen["slices"]) <= 3 * limit + 5 * len(counts)


@given(st.floats(0, 1), st.floats(0, 4), st.sets(st.integers(0, 2), min_size=1))
@settings(max_examples=20)
def test_totals_count_the_time_inside_the_range(crowded, where, zoom, numbers):
    start = int(crowded.layout["end_ps"] * where)
    end = start + max(int(crowded.layout["end_ps"] / 10**zoom), 1)
    keys = [crowded.keys[number] for number in numbers]
    expected = collections.defaultdict(lambda: [0, 0])
    outermost = 0
    for (_, depth), events in crowded.lanes(start, end, lambda e: e["key"] in keys).items():
        for event in events:
            inside = min(event["end_ps"], end) - max(event["start_ps"], start)
            expected[event["name"]][0] += 1
            expected[event["name"]][1] += inside
            outermost += inside * (depth == 0)
    reply = ask(crowded.profile, "totals", start_ps=start, end_ps=end, tracks=keys)
    assert {
        row["name"]: [row["occurrences"], row["total_ps"]] for row in reply["names"]
    } == expected
    assert reply["self_ps"] == outermost


def test_self_times_of_the_whole_run_are_the_tables(crowded):
    reply = ask(crowded.profile, "totals", start_ps=0, end_ps=crowded.layout["end_ps"])
    expected = collections.Counter()
    for event in crowded.events:
        expected[event["name"]] += event["self_ps"]
    assert {row["name"]: row["self_ps"] for row in reply["names"]} == expected


@given(small_runs, st.sampled_from(["alpha", "A.", "beta", "a"]), st.integers(0, 320))
@settings(max_examples=10)
def test_search_visits_every_match_in_order_both_ways(build, hosts, text, time):
    run = build(hosts)
    matches = [event for event in run.events if text.lower() in event["name"].lower()]
    reply = ask(run.profile, "search", search=text, from_ps=time)
    assert reply["count"] == sum(reply["density"]) == len(matches)
    if not matches:
        assert reply["hit"] is None
        return
    at = sum(event["start_ps"] < time for event in matches) % len(matches)
    for go, step in [("next", 1)] * len(matches) + [("previous", -1)] * 3 + [("stay", 0)] * 2:
        assert (reply["position"], reply["hit"]["id"]) == (at + 1, matches[at]["id"])
        reply = ask(run.profile, "search", search=text, event=reply["hit"]["id"], go=go)
        at = (at + step) % len(matches)


@given(small_runs)
@settings(max_examples=10)
def test_details_and_neighbours_of_every_event(build, hosts):
    run = build(hosts)
    for (key, _), events in run.lanes(0, 10**6).items():
        ids = [None, *(event["id"] for event in events), None]
        for before, event, after in zip(ids, events, ids[2:], strict=False):
            found = ask(run.profile, "details", event=event["id"])
            for column in ("name", "host", "start_ps", "duration_ps", "self_ps", "depth"):
                assert found[column] == event[column]
            assert found["track"] == key
            assert [found[side] and found[side]["id"] for side in ("previous", "next")] == [
                before,
                after,
            ]


def test_the_strip_counts_each_event_where_it_starts(crowded):
    start, end = crowded.layout["start_ps"], crowded.layout["end_ps"]
    counts = ask(crowded.profile, "strip")["events"]
    edges = [start + (end - start) * i // len(counts) for i in range(len(counts) + 1)]
    bins = collections.Counter(bisect.bisect(edges, e["start_ps"]) - 1 for e in crowded.events)
    assert counts == [bins[i] for i in range(len(counts))]


@given(st.integers(1, 9000), st.randoms(use_true_random=False))
def test_a_counters_extremes_are_those_of_its_samples(count, chance):
    numbers = np.random.default_rng(chance.getrandbits(32))
    values = np.where(numbers.random(count) < chance.random(), np.nan, numbers.normal(size=count))
    cuts = np.unique(numbers.integers(0, count + 1, chance.randint(2, 12)))
    found = _viewport.Extremes(values).between(cuts)
    for how, own in zip((np.fmin, np.fmax), found, strict=True):
        expected = [how.reduce(values[first:end]) for first, end in itertools.pairwise(cuts)]
        np.testing.assert_array_equal(own, expected)
