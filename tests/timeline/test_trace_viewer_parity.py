"""`trace_viewer` and `trace_viewer@` against XProf's own answers."""

import collections
import functools
import json

import pytest

from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.web.xprof.trace_viewer import answer
from tests.support.shared import CORPUS, needs_corpus, xplanes
from tests.support.tpu_training import Training
from tests.support.xprof_peer import ask_xprof

QUESTIONS = {
    "whole": ("trace_viewer", {}),
    "all": ("trace_viewer@", {"resolution": "0"}),
    "window": ("trace_viewer@", {"resolution": "0", "start_time_ms": "12", "end_time_ms": "87.6"}),
    "search": ("trace_viewer@", {"search_prefix": "fus"}),
}
DERIVED = (
    "Framework ",
    "Source code",
    "XLA Ops - ",
    "XLA Modules - ",
    "Launch Stats",
    "Steps",
    "Host Offload",
)
REAL = ("tpu-v4-jax-matmul", "tpu-v6e-xprof-inference", "jax-gpu-te-fused-attn", "xla-cpu-reactant")
every_case = pytest.mark.parametrize(
    "case", ["built", *(pytest.param(case, marks=needs_corpus) for case in REAL)]
)


def ours(profile, tag, **params):
    return json.loads(answer(profile, {"tag": tag, **params}).body)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Training(steps=3, loop=True).save(tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="module")
def both(built):
    @functools.cache
    def ask(case):
        paths = sorted(built.glob("*.xplane.pb")) if case == "built" else xplanes(case)
        hosts = [paths[0].name.removesuffix(".xplane.pb")]
        asked = [
            (tag, {"hosts": hosts, "trace_viewer_options": options})
            for tag, options in QUESTIONS.values()
        ]
        profile = open_profile(built if case == "built" else CORPUS / case)
        return {
            name: (ours(profile, tag, **options), theirs)
            for (name, (tag, options)), theirs in zip(
                QUESTIONS.items(), ask_xprof(paths, asked), strict=True
            )
        }

    return ask


def slices(trace, wanted=lambda thread: not thread.startswith(DERIVED)):
    """Each with the names of its process and thread."""
    names = {
        (event["pid"], event.get("tid")): event["args"]["name"]
        for event in trace["traceEvents"]
        if event.get("name") in ("process_name", "thread_name")
    }
    return [
        {**event, "process": names[event["pid"], None], "thread": thread}
        for event in trace["traceEvents"]
        if event.get("ph") in ("X", "i")
        and wanted(thread := names[event["pid"], event["tid"]])
        and event["name"] != "ThreadpoolListener::Region"  # XProf makes these up
        and thread != "Async XLA Ops"  # and leaves these out
    ]


def identity(event):
    # XProf draws an instant 1 ps long.
    times = round(event["ts"] * 1e6), max(round(event.get("dur", 0) * 1e6), 1)
    return event["pid"], event["process"], event["thread"], event["name"], *times


def counted(events):
    return collections.Counter(map(identity, events))


@every_case
@pytest.mark.parametrize("question", QUESTIONS)
def test_the_recorded_events_agree(both, case, question):
    mine, theirs = both(case)[question]
    assert counted(slices(mine)) == counted(slices(theirs))
    assert slices(mine) or question in ("window", "search")


@every_case
def test_arguments_and_the_time_span_agree(both, case):
    mine, theirs = both(case)["whole"]
    arguments = collections.defaultdict(list)
    for event in slices(theirs):
        arguments[identity(event)].append(event.get("args", {}))
    compared = 0
    for event in slices(mine):
        for key in {"hlo_category", "hlo_op", "tf_op", "long_name", "run_id"} & set(event["args"]):
            assert event["args"][key] in [other.get(key) for other in arguments[identity(event)]]
            compared += 1
        assert not {"_p", "_c", "flops"} & set(event["args"])
    assert compared or case == "xla-cpu-reactant"  # its events have none of these
    mine, theirs = both(case)["all"]
    last_shown = max(event["ts"] + event["dur"] for event in slices(mine)) / 1000
    assert theirs["fullTimespan"] == pytest.approx([mine["fullTimespan"][0], last_shown])
    assert mine["fullTimespan"][1] >= theirs["fullTimespan"][1] - 1e-6


@needs_corpus
def test_the_derived_rows_of_a_real_tpu_agree(both):
    def rows(trace):
        found = slices(trace, lambda thread: thread.startswith(("Framework ", "Source code")))
        return sorted((event["tid"], *identity(event)) for event in found)

    mine, theirs = map(rows, both("tpu-v4-jax-matmul")["whole"])
    assert len(mine) == 80
    assert [row[:-1] for row in mine] == [row[:-1] for row in theirs]
    # XProf takes 1 ns off a scope that is as long as the one around it.
    assert [row[-1] for row in mine] == pytest.approx([row[-1] for row in theirs], abs=1000)


def test_a_coarse_resolution_keeps_fewer_events_and_each_can_be_asked_for(built):
    profile = open_profile(built)
    every, few = (ours(profile, "trace_viewer@", resolution=r) for r in ("0", "20"))
    assert 0 < few["returnedEventsSize"] < every["returnedEventsSize"] / 2
    op = next(event for event in slices(few) if event["thread"] == "XLA Ops")
    (detailed,) = slices(ours(profile, "trace_viewer@", unique_id=str(op["args"]["uid"])))
    assert identity(detailed) == identity(op)
    assert "hlo_category" in detailed["args"]

    bound = collections.defaultdict(set)
    for event in slices(every):
        bound[event.get("bind_id")].add(event["thread"])
    assert any({"XLA Modules"} < threads for id, threads in bound.items() if id is not None)


@pytest.mark.parametrize("params", [{"resolution": "x"}, {"end_time_ms": "-1"}, {"format": "pb"}])
def test_a_wrong_parameter_is_named(built, params):
    with pytest.raises(UsageError, match=next(iter(params))):
        ours(open_profile(built), "trace_viewer@", **params)
