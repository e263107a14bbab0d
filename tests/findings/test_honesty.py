"""Built TPU profiles that invite a wrong verdict."""

import pytest

import tb_tpu_profile
from tb_tpu_profile.findings.finding import Finding
from tb_tpu_profile.findings.ranking import ranked
from tests.support.tpu_training import Training
from tests.support.xspace import MS, US, Ref, Space

SHAPE = "bf16[8,8]{1,0}"


class Core:
    """One core, on which programs run back to back."""

    def __init__(self, space, number=0):
        self.plane = space.plane(f"/device:TPU:{number}", device_type_string="TPU v5 Lite")
        self.modules, self.ops = self.plane.line("XLA Modules"), self.plane.line("XLA Ops")
        self.regions, self.now, self.programs = self.plane.line("XLA TraceMe"), MS, {}

    def op(self, name, ps, category="loop fusion", text="fusion()", **stats):
        described = {"hlo_category": Ref(category), "program_id": self.program, "symbol_id": 1}
        self.ops.event(f"%{name} = {SHAPE} {text}", self.now, ps, name, described, **stats)
        self.now += ps

    def compute(self, count=10, ps=500 * US, gap_ps=0, first=0):
        for number in range(first, count):
            self.op(f"fusion.{number}", ps)
            self.now += gap_ps

    def run(self, name, body):
        start, self.program = self.now, self.programs.setdefault(name, len(self.programs) + 1)
        body()
        self.modules.event(f"{name}({self.program})", start, self.now - start)
        self.now += US

    def wait(self, ps):
        self.now += ps


def overview_of(space, tmp_path, host="host"):
    return tb_tpu_profile.open_run(space.save(tmp_path, host)).view("overview")


def steps_of(body, count=8):
    space = Space()
    core = Core(space)
    for step in range(count):
        core.run("jit_step", lambda step=step: body(core, step))
    return space


def warnings(overview):
    return [(f["rule"], f["subject"]) for f in overview["findings"] if f["severity"] != "info"]


def test_a_cut_off_step_is_known_by_its_ops_however_long_it_seems(tmp_path):
    def body(core, step):
        core.wait(30 * MS * (step == 0))
        core.compute(count=4 if step == 7 else 10, first=6 * (step == 0))
        core.wait(90 * MS * (step == 7))

    overview = overview_of(steps_of(body), tmp_path)
    assert [each["reason"][:7] for each in overview["steps"]["excluded"]] == ["cut off"] * 2
    assert (overview["steps"]["time"]["count"], overview["findings"]) == (6, [])
    assert overview["verdict_level"] == "clear" and overview["device_time"]["duty_cycle"] > 0.999


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_gaps_inside_a_program_are_shown(tmp_path, in_a_loop):
    def body(core, step):
        if in_a_loop:
            core.op("while.1", 20 * MS, "while", "while()")
            core.now -= 20 * MS
        core.compute(gap_ps=1500 * US)

    overview = overview_of(steps_of(body), tmp_path)
    assert warnings(overview) == [("idle-device", "gaps between ops")]
    assert "75%" in overview["verdict"]


def test_a_barrier_is_named(tmp_path):
    def body(core, step):
        core.regions.event("barrier-cores", core.now, 5 * MS)
        core.wait(5 * MS)
        core.compute()

    assert warnings(overview_of(steps_of(body), tmp_path)) == [("idle-device", "barrier-cores")]


def test_lost_op_events_are_not_idleness(tmp_path):
    def body(core, step):
        core.compute() if step < 3 else core.wait(5 * MS)

    overview = overview_of(steps_of(body), tmp_path)
    assert warnings(overview) == [("poor-capture", "lost events")]
    assert overview["steps"]["time"]["parts_ps"]["idle"] == 0


def test_a_loop_that_ends_early_has_lost_nothing(tmp_path):
    overview = overview_of(steps_of(lambda core, step: core.compute(8 + step % 3)), tmp_path)
    assert overview["findings"] == []


@pytest.mark.parametrize(("rarer", "steps"), [("jit_apply_grads", 5), ("jit_update_ema", 20)])
def test_micro_batches_and_their_update_are_one_step(tmp_path, rarer, steps):
    space = Space()
    core = Core(space)
    for _ in range(5):
        for _ in range(4):
            core.run("jit_train_step", core.compute)
        core.run(rarer, lambda: core.compute(1))
    assert overview_of(space, tmp_path)["step_count"] == steps


MEGASCALE = 'recv-done(), frontend_attributes={_xla_megascale_transfer_type="ALL_REDUCE"}'


@pytest.mark.parametrize(
    ("name", "category", "text", "part"),
    [
        ("async-collective-done.1", "custom fusion", "fusion()", "collectives"),
        ("all_gather.5.call-done", "async-done", "call-done()", "collectives"),
        ("psum.25", "all-reduce", "all-reduce()", "collectives"),
        ("fusion.77", "all-reduce-scatter fusion", "fusion()", "collectives"),
        ("recv-done.2", "host recv-done", MEGASCALE, "collectives"),
        ("recv-done.2", "host recv-done", "recv-done()", "copies"),
        ("slice-done.2", "async-done", "slice-done()", "copies"),
        ("all_gather_matmul_kernel.1", "custom-call", "custom-call()", "compute"),
        ("all_gather.1", "custom-call", "custom-call()", "compute"),
    ],
)
def test_what_an_op_is_follows_from_its_structure(tmp_path, name, category, text, part):
    space = steps_of(lambda core, step: core.op(name, 4 * MS, category, text))
    assert overview_of(space, tmp_path)["steps"]["time"]["parts_ps"][part] == 4 * MS


@pytest.mark.parametrize(
    ("offloaded", "part"), [("all-gather", "collectives"), ("gather", "compute")]
)
def test_a_wait_for_a_sparse_core_is_what_that_core_does(tmp_path, offloaded, part):
    space = Space()
    core, sparse = Core(space), space.plane("/device:TPU:0 SparseCore 0")
    programs, ops = sparse.line("Sparse Core Modules"), sparse.line("Sparse Core Ops")
    ids = {"offload_core_id": 0, "tc_offload_start_id": 3}

    def body():
        core.op("call-start.3", US, "async-start", "call-start()", **ids)
        programs.event("jit_step(1)", core.now, 4 * MS, **ids)
        ops.event(f"{offloaded}.9", core.now, 4 * MS, metadata={"hlo_category": Ref(offloaded)})
        core.op("call-done.8", 4 * MS, "async-done", f"call-done({SHAPE} %call-start.3)")

    for _ in range(6):
        core.run("jit_step", body)
    assert overview_of(space, tmp_path)["steps"]["time"]["parts_ps"][part] == 4 * MS + US


@pytest.mark.parametrize(("transfer_ms", "also"), [(0.1, []), (4, ["exposed-collectives"])])
def test_a_late_chip_comes_before_the_collective_that_waits_for_it(tmp_path, transfer_ms, also):
    space = Space()
    for number in range(4):
        core, extra = Core(space, number), 2 * MS * (number == 2)

        def body(core=core, extra=extra):
            core.op("fusion.1", 5 * MS + extra)
            core.op("all-reduce.1", int(transfer_ms * MS) + 2 * MS - extra, "all-reduce")

        for _ in range(8):
            core.run("jit_step", body)
    run = tb_tpu_profile.open_run(space.save(tmp_path))
    first, *rest = run.view("overview")["findings"]
    assert (first["rule"], first["subject"], first["recoverable_ps"]) == (
        "straggler",
        "TPU:2",
        2 * MS,
    )
    assert [finding["rule"] for finding in rest] == also
    assert "TPU:2" in run.view("pod")["verdict"]


@pytest.mark.parametrize(("frames", "rule"), [(4000, "poor-capture"), (40, "idle-device")])
def test_the_python_tracer_is_suspected_only_where_it_could_cost_that_much(tmp_path, frames, rule):
    space = Space()
    core, thread = Core(space), space.plane("/host:CPU").line("python3")
    for _ in range(6):
        thread.event("$job.py:5 log_state", core.now, 4 * MS)
        for frame in range(frames):
            thread.event("$job.py:9 visit", core.now + frame * US, US // 2)
        thread.event("PjitFunction(step)", core.now + 4 * MS, 20 * US)
        core.wait(4 * MS + 30 * US)
        core.run("jit_step", lambda: core.compute(2))
    assert [found for found, _ in warnings(overview_of(space, tmp_path))] == [rule]


def cpu_job(*events):
    space = Space()
    thread = space.plane("/host:CPU").line("python3")
    for name, start_us, duration_us, *stats in events:
        thread.event(name, start_us * US, duration_us * US, **dict(*stats))
    return space


LOOP = ("while.1", 9000, 5000, {"hlo_op": "while.1", "hlo_module": "jit_f", "run_id": 1})
MARK = {"_r": 1, "step_num": 0}


@pytest.mark.parametrize("call_starts", [0, 2000])
def test_a_marker_that_ran_during_tracing_is_no_step(tmp_path, call_starts):
    traced = [("train", 100, 500, MARK), ("PjitFunction(tanh)", 200, 300)]
    call = [
        ("PjitFunction(f)", call_starts, 9000 - call_starts),
        ("PjRtCpuExecutable::Execute", 8900, 50),
    ]
    overview = overview_of(cpu_job(*traced, *call, LOOP), tmp_path)
    assert overview["step_count"] == 0 and "during tracing" in overview["verdict"]


def test_a_trace_that_stopped_before_its_work_ran_has_no_step_time(tmp_path):
    events = [
        event
        for at in range(0, 500, 100)
        for event in (
            ("train", at, 90, {**MARK, "step_num": at}),
            ("PjitFunction(f)", at + 5, 80),
            ("PjRtCpuExecutable::Execute", at + 10, 50),
        )
    ]
    overview = overview_of(cpu_job(*events), tmp_path)
    assert overview["step_time_ps"] is None
    assert "block_until_ready" in overview["findings"][0]["remedy"]


@pytest.mark.parametrize(("host", "told"), [("t1v-n-0a1b2c3d-w-3", True), ("laptop", False)])
def test_a_tpu_vm_that_ran_on_its_cpu_is_told_so(tmp_path, host, told):
    space = cpu_job(("PjitFunction(f)", 0, 9000), ("PjRtCpuExecutable::Execute", 8900, 50), LOOP)
    assert overview_of(space, tmp_path, host)["verdict"].startswith("The TPU was not used") == told


@pytest.mark.parametrize("name", ["save_checkpoint", "$async_checkpointer.py:480 save"])
def test_a_remedy_is_not_what_the_job_already_does(tmp_path, name):
    folder = Training(pauses={4: (name, 90 * MS)}).save(tmp_path)
    (finding,) = tb_tpu_profile.open_run(folder).view("overview")["findings"]
    assert ("AsyncCheckpointer" in finding["remedy"]) == ("async" not in name)


def test_a_read_in_pytorch_xla_gets_its_own_remedy(tmp_path):
    space = Space()
    core, thread = Core(space), space.plane("/host:CPU").line("python3")
    for _ in range(6):
        core.wait(3 * MS)
        thread.event("PJRT_LoadedExecutable_Execute", core.now - 50 * US, 40 * US)
        thread.event("PjRtComputationClient::TransferFromDevice", core.now, 5 * MS + 50 * US)
        core.run("SyncTensorsGraph.4", core.compute)
    (finding,) = overview_of(space, tmp_path)["findings"]
    assert finding["rule"] == "host-sync" and "add_step_closure" in finding["remedy"]


def test_jaxs_uncached_tracing_counts_as_compiling(tmp_path):
    folder = Training(loader="trace_to_jaxpr_nocache", load_ps=20 * MS).save(tmp_path)
    overview = tb_tpu_profile.open_run(folder).view("overview")
    assert overview["findings"][0]["rule"] == "recompilation"


def test_a_loader_that_stalls_every_fourth_step_is_input_bound(tmp_path):
    stalls = dict.fromkeys(range(2, 16, 4), ("load_batch", 60 * MS))
    overview = tb_tpu_profile.open_run(Training(16, pauses=stalls).save(tmp_path)).view("overview")
    assert warnings(overview) == [("input-bound", "load_batch")]
    assert "the mean" in overview["verdict"]


@pytest.mark.parametrize(
    ("job", "level"),
    [({}, "clear"), ({"all_reduce_ps": 1200 * US}, "unknown"), ({"load_ps": 20 * MS}, "critical")],
)
def test_green_is_earned(tmp_path, job, level):
    overview = tb_tpu_profile.open_run(Training(**job).save(tmp_path)).view("overview")
    assert overview["verdict_level"] == level


def test_a_run_that_no_check_can_judge_is_not_green(tmp_path):
    overview = overview_of(
        cpu_job(*(("train", at, 90, {**MARK, "step_num": at}) for at in range(0, 500, 100))),
        tmp_path,
    )
    assert overview["verdict_level"] == "unknown" and "not known" in overview["verdict"]


def test_no_saving_exceeds_the_step(tmp_path):
    folder = Training(pauses={4: ("save", 900 * MS)}).save(tmp_path)
    overview = tb_tpu_profile.open_run(folder).view("overview")
    (finding,) = overview["findings"]
    assert finding["recoverable_ps"] == overview["step_time_ps"]
    assert finding["evidence"][-1]["value"] == pytest.approx(900 * MS / 8, rel=0.02)


def test_a_cause_is_ranked_before_its_larger_symptom():
    cause = Finding("straggler", "warning", "", "", "", 2, precedes=["exposed-collectives"])
    others = [
        Finding(rule, "warning", "", "", "", ps)
        for rule, ps in (("padding", 9), ("exposed-collectives", 5))
    ]
    assert [f.rule for f in ranked([cause, *others])] == [
        "padding",
        "straggler",
        "exposed-collectives",
    ]


def test_a_steps_row_that_counts_every_program_is_passed_over(tmp_path):
    space = Space()
    core = Core(space)
    row = core.plane.line("Steps")
    for number in range(18):
        name, ops = [("jit_fold_in", 1), ("jit_step", 10), ("jit_schedule", 1)][number % 3]
        start = core.now
        core.run(name, lambda ops=ops: core.compute(ops))
        row.event(str(number), start, core.now - start)
    overview = overview_of(space, tmp_path)
    assert (overview["step_count"], overview["findings"]) == (6, [])
    assert overview["step_time_ps"] == pytest.approx(6 * MS, rel=0.01)


def test_programs_without_their_ops_earn_no_all_clear(tmp_path):
    overview = overview_of(steps_of(lambda core, step: core.wait(5 * MS)), tmp_path)
    assert overview["verdict_level"] == "unknown" and "none of their ops" in overview["verdict"]


def test_two_unlike_steps_are_not_each_as_long_as_their_mean(tmp_path):
    job = Training(steps=3, pauses={1: ("save_checkpoint", 300 * MS)})
    assert (
        "the mean 158 ms step"
        in tb_tpu_profile.open_run(job.save(tmp_path)).view("overview")["verdict"]
    )


def calls_then(tmp_path, calls, stop_ps):
    """One run of 5 ms, which starts at 1 ms."""
    space = steps_of(lambda core, step: core.compute(), count=1)
    thread = space.plane("/host:CPU").line("python")
    for call in range(calls):
        start = (500 + 100 * call) * US
        thread.event("PjitFunction(step)", start, 50 * US)
    thread.event("$profiler.py:271 stop_trace", stop_ps, 100 * MS)
    return overview_of(space, tmp_path)


def test_a_trace_around_one_call_has_that_call_as_its_step(tmp_path):
    overview = calls_then(tmp_path, 1, 7 * MS)
    assert overview["step_time_ps"] == 5 * MS and not overview["findings"]


@pytest.mark.parametrize(("calls", "stop_ps"), [(0, 7 * MS), (1, 3 * MS)])
def test_one_run_that_may_be_cut_off_is_no_step(tmp_path, calls, stop_ps):
    overview = calls_then(tmp_path, calls, stop_ps)
    assert overview["step_time_ps"] is None and "one run of `jit_step`, 5 ms" in overview["verdict"]


def test_a_run_with_more_queued_behind_it_was_cut(tmp_path):
    overview = calls_then(tmp_path, 3, MS)
    assert overview["step_time_ps"] is None and "2 calls were still queued" in overview["verdict"]


def programs_in_turn(tmp_path, runs):
    space = Space()
    core = Core(space)
    for name, ms in runs:
        core.run(name, lambda ms=ms: core.compute(ps=ms * MS // 10))
    return overview_of(space, tmp_path)


@pytest.mark.parametrize(
    ("runs", "count", "ms"),
    [
        ([("jit_grads", 10)] * 8 + [("jit_apply_updates", 5)], 1, 85),
        ([("jit_step", 10)] * 8 + [("jit_apply", 5)], 8, 10),
        ([("jit_train", 40)] * 3 + [("jit_eval", 15)] * 30 + [("jit_train", 40)] * 3, 6, 40),
    ],
)
def test_the_step_is_the_one_that_trains(tmp_path, runs, count, ms):
    overview = programs_in_turn(tmp_path, runs)
    assert overview["step_count"] == count
    assert overview["step_time_ps"] == pytest.approx(ms * MS, rel=0.01)


def test_each_batch_is_a_step_whichever_length_it_was_compiled_for(tmp_path):
    runs = [(f"jit_step.{size}", 10 + size) for size in (1, 2, 1, 3, 2, 1, 3, 1, 2, 3, 1, 2)]
    assert programs_in_turn(tmp_path, runs)["step_count"] == 12


def test_work_outside_the_steps_is_mentioned(tmp_path):
    overview = programs_in_turn(tmp_path, [("jit_small", 4)] * 5 + [("jit_large", 6)] * 5)
    assert "40% is outside the steps" in overview["verdict"]
