"""Steps of GPU and CPU traces, small enough to work out by eye."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile import open_run
from tb_tpu_profile.model.schemas.steps import STEP_PARTS
from tb_tpu_profile.tables.stepping import exclusions
from tests.support.xspace import MS, US, Space


def columns(result, *names):
    return [tuple(row[name] for name in names) for row in result["steps"]]


def gpu_job(steps=4, marked=True, run_on_device=4):
    """Every 10 ms: 1 ms of copy, 4 of compute, 1 of waiting for a launch, 2 of all-reduce."""
    space = Space()
    gpu, main = space.plane("/device:GPU:0"), space.plane("/host:CPU").line("python")
    compute, copies = gpu.line("Stream #1(Compute)"), gpu.line("Stream #2(MemcpyH2D)")
    work = [
        (copies, "MemcpyH2D", 1, 2, 0),
        (compute, "gemm", 2, 4, 0.5),
        (compute, "ncclAllReduce", 7, 2, 6),
    ]
    for step in range(steps):
        at = step * 10 * MS
        if marked:
            main.event("train", at, 8 * MS, _r=1, step_num=step)
        for i, (line, name, start, duration, launch) in enumerate(work):
            link = {"correlation_id": 3 * step + i + 1}
            main.event("cuLaunchKernel", at + launch * MS, MS // 2 + (i == 2) * MS // 2, **link)
            if step < run_on_device:
                line.event(name, at + start * MS, duration * MS, **link)
    return space


def test_gpu_steps_span_the_work_that_their_markers_launched(tmp_path):
    result = open_run(gpu_job().save(tmp_path)).view("steps")
    names = ("start", "duration", "period", "copies", "compute", "host", "collectives", "gap")
    found = columns(result, *(f"{name}_ps" for name in names))
    assert found[1] == tuple(n * MS for n in (11, 8, 10, 1, 4, 1, 2, 2))
    assert columns(result, "label", "inferred") == [(f"train {n}", False) for n in range(4)]


def test_gpu_steps_are_inferred_from_kernels(tmp_path):
    result = open_run(gpu_job(marked=False).save(tmp_path)).view("steps")
    assert columns(result, "period_ps", "inferred") == [(10 * MS, True)] * 3 + [(None, True)]


def test_a_marked_step_whose_work_came_too_late_stays_a_row(tmp_path):
    result = open_run(gpu_job(steps=6).save(tmp_path)).view("steps")
    assert columns(result, "step", "excluded")[4:] == [
        (4, exclusions.NO_DEVICE_WORK),
        (5, exclusions.NO_DEVICE_WORK),
    ]
    assert result["summary"]["time"]["median_ps"] == 10 * MS


def test_trace_json_that_was_saved_grouped_needs_no_links(tmp_path):
    events = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:GPU:0"}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "Stream #1"}},
        {"ph": "M", "pid": 2, "name": "process_name", "args": {"name": "/host:CPU"}},
    ]
    for group in range(3):
        name, grouped = f"train {7 + group}", {"group_id": str(group)}
        marker = {**grouped, "step_name": name, "step_num": str(7 + group)}
        slice_ = {"ph": "X", "tid": 1, "dur": 5}
        events.append({**slice_, "pid": 2, "ts": 10 * group, "name": name, "args": marker})
        events.append({**slice_, "pid": 1, "ts": 100 + 50 * group, "name": f"k{group}"})
        events[-1]["args"] = grouped
    (tmp_path / "a.trace.json").write_text(json.dumps({"traceEvents": events}))
    found = columns(open_run(tmp_path / "a.trace.json").view("steps"), "label", "period_ps")
    assert found == [("train 7", 50 * US), ("train 8", 50 * US), ("train 9", None)]


def marked(tmp_path, *steps, around=None):
    space = Space()
    main = space.plane("/host:CPU").line("python")
    if around:
        main.event(around, 0, 1000 * MS, _r=1, step_num=0)
    at = MS
    for name, number, duration in steps:
        main.event(name, at, duration * MS, _r=1, step_num=number)
        at += duration * MS
    return open_run(space.save(tmp_path)).view("steps")


def test_evaluation_steps_are_kept_out_of_the_training_statistics(tmp_path):
    steps = [("train", n, 10) for n in range(3)] + [("eval", n, 2) for n in range(5)]
    summary = marked(tmp_path, *steps)["summary"]
    assert summary["time"]["median_ps"] == 10 * MS
    assert summary["excluded"] == [{"reason": "another sort of step: eval", "count": 5}]


def test_step_numbers_may_start_again_inside_an_epoch_marker(tmp_path):
    result = marked(tmp_path, *[("train", n % 3, 10) for n in range(6)], around="epoch")
    assert columns(result, "step") == [(0,), (1,), (2,), (0,), (1,), (2,)]


def test_one_step_is_timed_by_its_duration_and_says_so(tmp_path):
    summary = marked(tmp_path, ("train", 0, 10))["summary"]
    assert (summary["time"]["median_ps"], summary["time"]["deviation_ps"]) == (10 * MS, None)
    assert "rests on one step" in summary["advice"]


def test_a_graph_of_many_steps_keeps_the_outlier(tmp_path):
    space = Space()
    main = space.plane("/host:CPU").line("python")
    for n in range(10_000):
        main.event("train", n * MS + (n > 4321) * 50 * MS, MS, _r=1, step_num=n)
    graph = open_run(space.save(tmp_path)).view("overview")["step_graph"]
    assert (graph["steps_per_bar"], len(graph["bars"])) == (40, 250)
    bar = max(graph["bars"], key=lambda bar: bar["time_ps"])
    assert (bar["step"], bar["time_ps"], bar["first"], bar["last"]) == (4321, 51 * MS, 4320, 4359)
    assert bar["gap_ps"] == 50 * MS // 40


ANY_EVENT = {
    "/host:CPU main": [
        ("train", {"_r": 1, "step_num": 1}),
        ("train", {"_r": 1, "step_num": 2}),
        ("PjitFunction(f)", {}),
        ("PjRtExecutable::Execute", {"_pt": 1, "_p": 1}),
        ("FunctionRun", {"_r": 1, "id": 4, "_pt": 1, "_p": 1}),
        ("ExecutorState::Process", {"id": 4, "iter_num": 2, "_ct": 1, "_c": 1}),
        ("IteratorGetNext", {}),
        ("backend_compile", {}),
        ("launch", {"correlation_id": 1}),
        ("dot", {"hlo_op": "dot", "hlo_module": "jit_f", "run_id": 1}),
        ("dot", {"hlo_op": "dot", "hlo_module": "jit_f", "run_id": 2}),
        ("add", {"hlo_op": "add"}),
    ],
    "/device:TPU:0 Steps": [("1", {}), ("x", {})],
    "/device:TPU:0 XLA Modules": [("f(1)", {"_ct": 1, "_c": 1}), ("g(2)", {})],
    "/device:TPU:0 XLA Ops": [("fusion", {}), ("infeed", {})],
    "/device:GPU:0 Stream": [("k", {"correlation_id": 1}), ("MemcpyH2D", {})],
}


@settings(max_examples=20)
@given(st.data())
def test_events_in_any_arrangement_give_steps_that_add_up(tmp_path_factory, data):
    space, planes = Space(), {}
    places = data.draw(st.sets(st.sampled_from(list(ANY_EVENT)), min_size=1))
    for place in sorted(places):
        name, _, title = place.partition(" ")
        line = planes.setdefault(name, planes.get(name) or space.plane(name)).line(title)
        one = st.tuples(st.sampled_from(ANY_EVENT[place]), st.integers(0, 60), st.integers(0, 20))
        for (event, stats), start, duration in data.draw(st.lists(one, min_size=1, max_size=12)):
            line.event(event, start, duration, **stats)
    run = open_run(space.save(tmp_path_factory.mktemp("run")))
    rows = run.view("steps").get("steps", [])
    assert run.view("overview")["step_count"] == len(rows)
    for row in rows:
        parts = [row[f"{part}_ps"] for part in STEP_PARTS]
        assert min(parts) >= 0
        assert sum(parts) == row["time_ps"]


def test_grains_reader_threads_are_a_stage_below_the_iterator_that_waits(tmp_path):
    space = Space()
    host, stage = space.plane("/host:CPU"), "PrefetchDatasetIterator(read_options=...)"
    host.line("main").event("PrefetchDatasetIterator.__next__", 0, 9 * US, _ipl_stage_name=stage)
    host.line("reader").event("Prefetch._getitem", 0, 8 * US, _ipl_stage_name=stage)
    result = open_run(space.save(tmp_path)).view("input-pipeline")
    assert [(row["title"], row["depth"], row["total_ps"]) for row in result["stages"]] == [
        ("PrefetchDatasetIterator", 0, 9 * US),
        (result["slowest_stage"], 1, 8 * US),
    ]
