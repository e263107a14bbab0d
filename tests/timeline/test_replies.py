import json
import random

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.api.answers import answer
from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.store.opening import open_profile
from tests.support.shared import CORPUS, needs_corpus
from tests.support.timelines import ask, tracks_of, unpack
from tests.support.tpu_training import Training, program_id
from tests.support.xspace import MS, US, Space

MODULE = f"jit_train_step({program_id('jit_train_step')})"


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return open_profile(Training(steps=4, hosts=2).save(tmp_path_factory.mktemp("training")))


def whole(profile):
    layout = ask(profile, "layout", derived=False)
    return {"start_ps": layout["start_ps"], "end_ps": layout["end_ps"]}


def chrome_trace(folder, events):
    path = folder / "host.trace.json"
    path.write_text(json.dumps({"traceEvents": [{"pid": 1, "tid": 1, **e} for e in events]}))
    return open_profile(path)


def test_the_devices_of_all_hosts_come_before_any_thread(training):
    groups = ask(training, "layout")["groups"]
    assert [(group["host"], group["process"]) for group in groups] == [
        *[(f"worker-{host}", f"/device:TPU:{core}") for host in (0, 1) for core in (0, 1)],
        ("worker-0", "/host:CPU"),
        ("worker-1", "/host:CPU"),
    ]
    assert [track["name"] for track in groups[0]["tracks"]][:6] == [
        *("Steps", "XLA Modules", "XLA Ops"),
        *("Framework Name Scope", "Framework Ops", "Source code"),
    ]


def test_hosts_share_one_wall_clock(tmp_path):
    for host, start_ns in (("early", 10**18), ("late", 10**18 + 5_000)):
        space = Space(start_ns=start_ns)
        space.plane("/host:CPU").line("main").event(host, 2 * US, US)
        folder = space.save(tmp_path, host)
    screen = open_run(folder).view("timeline")
    starts = {screen["names"][track["name"][0]]: track["start_ps"][0] for track in screen["slices"]}
    assert starts["late"] - starts["early"] == 5 * US


def test_a_pod_loads_its_first_hosts_and_then_those_asked_for(tmp_path):
    pod = open_profile(Training(steps=1, hosts=7, cores=1, layers=1).save(tmp_path))
    first = ask(pod)
    assert [host["shown"] for host in first["hosts"]] == [True] * 4 + [False] * 3
    assert {track["host"] for track in first["tracks"]} == {f"worker-{n}" for n in range(4)}
    assert first["event_count"] == sum(host["event_count"] for host in first["hosts"])
    assert first["event_count"] > sum(track["event_count"] for track in first["tracks"])

    assert "worker-6" in {track["host"] for track in ask(pod, expand="worker-6")["tracks"]}
    found = ask(pod, "search", search="jit_train_step(", loaded="worker-6,worker-0")
    assert (found["count"], found["hosts_left_out"]) == (2, 5)
    assert {track["host"] for track in ask(pod, hosts="worker-5")["tracks"]} == {"worker-5"}


def test_an_op_is_found_by_module_and_name_and_links_back(training):
    (op,) = (
        open_run(training.path).sql("SELECT * FROM ops ORDER BY self_ps DESC LIMIT 1").to_pylist()
    )
    found = ask(training, "search", module=MODULE, op=op["name"])
    assert found["count"] == op["occurrences"]
    event = ask(training, "details", event=found["hit"]["id"])
    assert event["op"] == {"module": MODULE, "op": op["name"]}
    assert {"hlo_category", "flops", "long_name"} <= {arg["key"] for arg in event["args"]}
    assert ask(training, "search", module="jit_other(1)", op=op["name"])["count"] == 0


def test_flows_lead_from_a_launch_to_its_program_and_back_from_an_op(training):
    run = ask(training, "details", event=ask(training, "search", search=MODULE)["hit"]["id"])
    launch = ask(training, "details", event=run["flows"]["incoming"][0]["source"]["id"])
    assert launch["process"] == "/host:CPU"
    assert run["id"] in [arrow["target"]["id"] for arrow in launch["flows"]["outgoing"]]

    op = ask(training, "details", event=ask(training, "search", search="fusion")["hit"]["id"])
    assert op["parent"]["name"] == MODULE
    assert op["flows"]["incoming"][0]["target"]["id"] == op["parent"]["id"]
    assert run["flows"]["incoming"][0] in ask(training, "flows", **whole(training))["arrows"]


def test_too_many_flows_are_thinned_and_counted(tmp_path):
    space = Space()
    plane = space.plane("/host:CPU")
    sender, receiver = plane.line("sender"), plane.line("receiver")
    sender.event("all", 0, 1000 * US)
    for i in range(500):
        sender.event("send", i * US, 10, _pt=1, _p=i)
        receiver.event("receive", i * US + 20, 10, _ct=1, _c=i)
    profile = open_profile(space.save(tmp_path))
    everywhere = ask(profile, "flows", start_ps=0, end_ps=MS)
    assert everywhere["count"] == 500
    assert 100 <= len(everywhere["arrows"]) <= 200
    assert len(ask(profile, "flows", start_ps=0, end_ps=3 * US)["arrows"]) == 3
    around = ask(profile, "details", event=0)
    assert (around["flows"]["count"], len(around["flows"]["outgoing"])) == (500, 100)


def test_counters_keep_their_spikes_and_the_value_from_before_the_window(tmp_path):
    values = [1000 if i == 4321 else i % 7 for i in range(10_000)]
    samples = [
        {"ph": "C", "name": "queue", "ts": i, "args": {"value": v}} for i, v in enumerate(values)
    ]
    profile = chrome_trace(tmp_path, samples)
    (track,) = tracks_of(ask(profile, "layout"))
    assert (track["role"], track["low"], track["high"]) == ("counter", 0, 1000)

    (far,) = ask(profile, "viewport", **whole(profile), pixels=100, tracks=[track["key"]])[
        "counters"
    ]
    assert len(far["time_ps"]) <= 101
    assert (min(far["low"]), max(far["high"]), far["last"][-1]) == (0, 1000, values[-1])

    def last_values(start, end):
        window = {"start_ps": start, "end_ps": end, "tracks": [track["key"]]}
        return ask(profile, "viewport", **window)["counters"][0]["last"]

    assert last_values(4321 * US + 1, 4323 * US) == [1000, values[4322]]
    assert last_values(-10, -5) == []


def test_the_strip_shows_how_busy_the_devices_are(tmp_path):
    space = Space()
    ops = space.plane("/device:TPU:0").line("XLA Ops")
    for i in range(4000):
        ops.event("fusion", i * US, US if i < 2000 or i == 3999 else US // 4)
    strip = ask(open_profile(space.save(tmp_path)), "strip")
    assert sum(strip["events"]) == 4000
    assert strip["device_busy"][:195] == pytest.approx([1] * 195, abs=0.05)
    assert strip["device_busy"][205:395] == pytest.approx([0.25] * 190, abs=0.08)


def test_the_strip_counts_kernels_that_begin_before_the_last_has_ended(tmp_path):
    space = Space()
    stream = space.plane("/device:GPU:0").line("Stream #7(Compute)")
    for i in range(1000):
        stream.event("gemm", i * 100 * US, 101 * US)
    assert min(ask(open_profile(space.save(tmp_path)), "strip")["device_busy"]) > 0.95


def test_steps_to_jump_between_are_those_of_the_steps_table(training):
    text = "SELECT * FROM steps WHERE host = 'worker-0' AND device = 'TPU:0' ORDER BY start_ps"
    expected = open_run(training.path).sql(text)
    steps = ask(training, "steps")
    assert len(steps["label"]) == 4
    assert steps["start_ps"] == expected["start_ps"].to_pylist()


def test_a_reply_stays_small_with_fifty_deep_and_crowded_tracks(tmp_path):
    chance, space = random.Random(0), Space()
    plane = space.plane("/host:CPU")
    for thread in range(50):
        line = plane.line(f"python {thread}")
        for call in range(400):
            for depth in range(40 if call % 100 == 0 else 3):
                name = f"$some/long/path/to/module_{chance.randrange(3000)}.py:12 function"
                line.event(name, call * 100 * US + depth, 90 * US - 2 * depth)
    profile = open_profile(space.save(tmp_path))
    keys = [track["key"] for track in tracks_of(ask(profile, "layout", derived=False))]
    for end in (40 * MS, 8 * MS):
        options = {"start_ps": 0, "end_ps": end, "tracks": keys, "search": "module_1"}
        assert len(to_json(answer(profile, "timeline", options, "viewport"))) < 300_000
    lanes = unpack(ask(profile, "viewport", **whole(profile), tracks="0r0..49")["layers"])
    assert len(lanes) == 50 * 40
    screen = ask(profile)
    assert sum(s.count for _, slices in lanes.values() for s in slices) == screen["event_count"]
    assert len(json.dumps(screen)) < 300_000


def test_only_the_rows_asked_for_are_sent(training):
    scopes = next(t for t in tracks_of(ask(training, "layout")) if "Scope" in t["name"])
    reply = ask(training, "viewport", **whole(training), tracks=[f"{scopes['key']}:1-3"])
    assert list(unpack(reply["layers"])) == [(scopes["key"], 1), (scopes["key"], 2)]


def test_a_reopened_run_gives_the_same_answers_from_its_saved_index(tmp_path, monkeypatch):
    folder = Training(steps=2).save(tmp_path)
    first = ask(open_profile(folder), derived=True)
    monkeypatch.setattr("tb_tpu_profile.tables.timeline.index.index_table", None)
    monkeypatch.setattr("tb_tpu_profile.tables.timeline.derived.merge_spans", None)
    assert ask(open_profile(folder), derived=True) == first


@pytest.mark.parametrize(
    ("part", "options", "message"),
    [
        (None, {"start_ps": 5, "end_ps": 5}, "not a time range"),
        (None, {"pixels": 0}, "pixels must be"),
        (None, {"limit": 0}, "limit must be"),
        (None, {"tracks": "nonsense"}, "no track 'nonsense'"),
        (None, {"tracks": "0r999"}, "no track '0r999'"),
        (None, {"tracks": "9r0"}, "no track '9r0'"),
        (None, {"tracks": "0r0..999999"}, "At most"),
        ("viewport", {"start_ps": 0, "end_ps": 9, "tracks": "0c0"}, "no track '0c0'"),
        ("details", {"event": 10**9}, "no event"),
        ("details", {"event": -1}, "no event"),
    ],
)
def test_a_wrong_request_is_explained(training, part, options, message):
    with pytest.raises(UsageError, match=message):
        ask(training, part, **options)


def test_the_widest_window_does_not_overflow(training):
    screen = ask(training, start_ps=1 - 2**62, end_ps=2**62 - 1, pixels=1)
    assert sum(sum(track["count"]) for track in screen["slices"]) == screen["event_count"]


@needs_corpus
def test_a_run_of_summaries_says_why_it_has_no_timeline():
    assert (
        "no trace events"
        in open_run(CORPUS / "legacy-tpu-cloud-demo").view("timeline")["unavailable"]
    )


@needs_corpus
@pytest.mark.parametrize(
    "case",
    [
        "tpu-v6e-xprof-inference",
        "tpu-vllm-trace",
        "tf2-gpu-demo-multi-worker",
        "kineto-hta-alexnet",
    ],
)
def test_the_first_screen_of_a_real_run_leaves_no_event_out(case):
    screen = open_run(CORPUS / case).view("timeline")
    assert sum(sum(track["count"]) for track in screen["slices"]) == screen["event_count"] > 0
    assert len(json.dumps(screen)) < 300_000


def test_devices_are_listed_by_number(tmp_path):
    space = Space()
    for name in ("/device:TPU:10", "/device:TPU:2 SparseCore 0", "/device:TPU:2"):
        space.plane(name).line("XLA Ops").event("fusion", 0, US)
    groups = ask(open_profile(space.save(tmp_path)), "layout")["groups"]
    assert [group["process"][8:] for group in groups] == ["TPU:2", "TPU:2 SparseCore 0", "TPU:10"]
