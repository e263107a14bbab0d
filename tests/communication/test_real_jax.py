"""Programs that JAX partitions over eight devices, against their bytes worked out on paper."""

import shutil
import tarfile
from pathlib import Path

import pytest

from tb_tpu_profile import diff, open_run
from tests.support.peers import run_python
from tests.support.shared import FIXTURES

JOBS = Path(__file__).with_name("jax_jobs.py")
LAYERS, WEIGHT, BATCH_BYTES, KIB = 3, 256 * 1024 * 4, 512 * 256 * 4, 1024
UP, DOWN = "params['layers']['up']", "params['layers']['down']"
SOUND = (
    *("data_parallel", "fsdp", "tensor_parallel", "mixed", "three_axes", "sharded_optimizer"),
    *("experts", "experts_by_constraint", "by_hand", "explicit", "sequence_parallel", "pipeline"),
)


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")
    run_python("jax", JOBS, folder, "--trace=mixed")
    return folder


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newest")
    with tarfile.open(FIXTURES / "communication" / "jax-0.12.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", params=["pinned", "newest"])
def jobs(request):
    return request.getfixturevalue(request.param)


def traffic(path, where="bytes > 2048", **facts):
    """The bytes of one run of the program, by kind, axes and what is moved."""
    sums = "SELECT kind, axes, moves, sum(runs * bytes) AS size FROM collectives"
    rows = open_run(path, **facts).sql(f"{sums} WHERE {where} GROUP BY ALL").to_pylist()
    return {(row["kind"], row["axes"], row["moves"]): row["size"] for row in rows}


def sharding_findings(path, **facts):
    found = open_run(path, **facts).view("overview")
    assert not found["failed_checks"]
    return [
        each for each in found["findings"] if each["rule"] in ("resharding", "replicated-weights")
    ]


MIXED = {
    ("all-gather", "fsdp", "weights"): 4 * LAYERS * WEIGHT // 2,
    ("all-reduce", "fsdp", "gradients"): 2 * LAYERS * WEIGHT // 2,
    ("all-reduce", "tensor", "activations"): 2 * LAYERS * BATCH_BYTES // 4,
}
ON_PAPER = {
    "data_parallel": {("all-reduce", "data", "gradients"): 2 * LAYERS * WEIGHT},
    "fsdp": {
        ("all-gather", "fsdp", "weights"): 4 * LAYERS * WEIGHT,
        ("all-reduce", "fsdp", "gradients"): 2 * LAYERS * WEIGHT,
    },
    "tensor_parallel": {("all-reduce", "tensor", "activations"): 2 * LAYERS * BATCH_BYTES},
    "mixed": MIXED,
    "explicit": {("all-reduce", "model", "activations"): BATCH_BYTES // 4},
    "experts": {
        ("all-to-all", "expert", "argument"): BATCH_BYTES // 8,
        ("all-to-all", "expert", "activations"): BATCH_BYTES // 8,
    },
    "by_hand": {
        ("all-gather", "x", "weights"): WEIGHT // 2,
        ("reduce-scatter", "y", "activations"): 512 * KIB,
        ("collective-permute", "x", "activations"): 256 * KIB,
        ("all-reduce", "x,y", "activations"): 256 * KIB,
    },
    "pipeline": {("collective-permute", "stage", "activations"): 8 * 64 * KIB},
}


@pytest.mark.parametrize("job", ON_PAPER)
def test_bytes_and_axes(jobs, job):
    assert traffic(jobs / job / "dump") == ON_PAPER[job]


@pytest.mark.parametrize("job", ["data_parallel", "forgotten_optimizer"])
def test_the_lever_of_sharding_frees_the_copies_that_communication_lists(newest, job):
    run = open_run(newest / job / "dump")
    state = [row for row in run.view("communication")["shardings"] if row["role"] != "argument"]
    levers = {lever["name"]: lever["bytes"] for lever in run.view("memory-viewer")["levers"]}
    assert levers["sharding"] == sum(row["bytes"] * (1 - 1 / row["copies"]) for row in state) > 0


def test_axes_of_one_size_are_told_apart(jobs):
    found = traffic(jobs / "three_axes" / "dump", "true")
    assert found["all-gather", "fsdp", "weights"] == MIXED["all-gather", "fsdp", "weights"]
    assert found["all-reduce", "tensor", "activations"] == 2 * LAYERS * BATCH_BYTES // 4
    assert ("all-reduce", "data,fsdp", "gradients") in found


@pytest.mark.parametrize(
    ("job", "inserted"), [("mixed", True), ("by_hand", False), ("experts", False)]
)
def test_inserted_or_written(jobs, job, inserted):
    rows = open_run(jobs / job / "dump").sql("SELECT DISTINCT inserted FROM collectives")
    assert rows.to_pylist() == [{"inserted": inserted}]


def test_a_gather_says_what_why_and_how_often(jobs):
    view = open_run(jobs / "mixed" / "dump").view("communication")
    (gather,) = (each for each in view["groups"] if each["of"] == f"`{UP}`")
    assert gather["summary"].startswith(
        f"all-gather of `{UP}` over `fsdp`, 512 KiB, 6 times a run, inserted by the partitioner"
        " for `jax_jobs.py:"
    )
    assert (gather["part"], gather["total_ps"], gather["estimated_ps"]) == ("mlp", None, None)
    assert view["pictures"][gather["picture"]] == [0, 1] * 4


@pytest.mark.parametrize("form", ["dump", "trace"])
def test_shardings(jobs, form):
    view = open_run(jobs / "mixed" / form).view("communication", mesh="fsdp=4,tensor=2")
    found = {row["argument"]: row for row in view["shardings"]}
    said = {
        path: [row[k] for k in ("shape", "spec", "copies", "bytes")] for path, row in found.items()
    }
    assert said[DOWN] == ["f32[3,1024,256]", "P(None, 'tensor', 'fsdp')", 1, LAYERS * WEIGHT // 8]
    assert said["x"] == ["f32[512,256]", "P('fsdp', None)", 2, BATCH_BYTES // 4]
    assert said["params['scale']"] == ["f32[256]", "P()", 8, KIB]
    assert view["pictures"][found[DOWN]["picture"]] == [0, 4, 1, 5, 2, 6, 3, 7]


def test_a_program_that_is_not_compiled_has_shardings_and_says_what_it_lacks(jobs):
    view = open_run(next((jobs / "mixed" / "dump").glob("*before_opt*"))).view("communication")
    (up,) = (row for row in view["shardings"] if row["argument"] == UP)
    assert (up["shape"], up["bytes"]) == ("f32[3,256,1024]", LAYERS * WEIGHT // 8)
    assert not view["groups"] and "not compiled" in view["notes"][0]


def test_without_names_the_pattern_is_shown_until_a_mesh_is_given(pinned):
    text = pinned / "mixed" / "text"
    view = open_run(text).view("communication")
    assert {each["axes"] for each in view["groups"]} == {None}
    assert "over 2 groups of 4, as {0,2,4,6}" in view["summary"]
    assert "split 1×4×2" in {row["spec"] for row in view["shardings"]}
    assert traffic(text, mesh="fsdp=4,tensor=2") == MIXED
    wrong = open_run(text).view("communication", mesh="fsdp=16")
    assert not wrong["mesh"] and "16 devices and the program 8" in wrong["notes"][0]


def test_the_programs_own_mesh_comes_first(newest):
    assert traffic(newest / "mixed" / "trace", mesh="a=2,b=4") == MIXED


def test_a_dump_beside_a_trace_names_its_axes(pinned, tmp_path):
    folder = Path(open_run(shutil.copytree(pinned / "mixed" / "trace", tmp_path / "both")).path)
    shutil.copytree(pinned / "mixed" / "dump", folder, dirs_exist_ok=True)
    assert traffic(folder, "bytes > 2048 AND total_ps > 0") == MIXED


def test_text_without_shardings_says_so(newest):
    run = open_run(newest / "forgotten_weight" / "text")
    assert {row["spec"] for row in run.view("communication")["shardings"]} == {None}
    assert "replicated-weights" in {each["rule"] for each in run.view("overview")["not_checked"]}


def test_exposed_time_is_the_ledgers(jobs):
    run = open_run(jobs / "mixed" / "trace")
    ours = run.sql("SELECT sum(exposed_ps) AS ps, min(occurrences / runs) AS n FROM collectives")
    ledger = run.sql("SELECT sum(ps) AS ps FROM time_spent WHERE part = 'collectives'")
    assert ours.to_pylist() == [{"ps": ledger["ps"][0].as_py(), "n": 4 * 8}]
    usual = run.view("overview")["usual_step"]["parts_ps"]["collectives"]
    assert run.view("communication")["exposed_ps"] == pytest.approx(usual, 1e-6)


@pytest.mark.parametrize("form", ["dump", "text"])
@pytest.mark.parametrize("job", SOUND)
def test_a_sound_job_raises_no_sharding_finding(jobs, job, form):
    assert sharding_findings(jobs / job / form, chip="v5e") == []


@pytest.mark.parametrize(
    ("job", "subject", "arrays"),
    [
        ("forgotten_weight", DOWN, 3),
        ("forgotten_optimizer", "opt_state['mu']['layers']['down']", 4),
    ],
)
def test_replicated_state_is_named(jobs, job, subject, arrays):
    (found,) = sharding_findings(jobs / job / "dump")
    assert (found["rule"], found["subject"]) == ("replicated-weights", subject)
    assert found["recoverable_bytes"] == arrays * LAYERS * WEIGHT * 7 // 8


@pytest.mark.parametrize(
    ("job", "specs"),
    [
        ("shuffled_activations", ("P('fsdp', None)", "P(None, 'fsdp')")),
        ("gathered_activations", ("P('data', None)", "P()")),
    ],
)
def test_resharding_is_named(jobs, job, specs):
    (found,) = sharding_findings(jobs / job / "dump")
    assert (found["rule"], found["subject"], found["severity"]) == ("resharding", "mlp", "warning")
    assert all(f"`{spec}`" in found["summary"] for spec in specs)
    assert [each["rule"] for each in sharding_findings(jobs / job / "text")] == ["resharding"]


def test_the_remedy_names_the_constraint(pinned):
    (line,) = (n for n, text in enumerate(JOBS.read_text().splitlines(), 1) if "# planted" in text)
    (found,) = sharding_findings(pinned / "shuffled_activations" / "dump")
    assert f"`jax_jobs.py:{line}`" in found["remedy"]


def test_a_comparison_names_what_appeared_and_grew(jobs):
    result = diff(jobs / "data_parallel" / "dump", jobs / "gathered_activations" / "dump")
    (new,) = result["collectives"]
    assert (new["about"], new["status"]) == ("all-gather of activations over `data`", "appeared")
    assert "all-gather is new" in result["summary"]
    (less,) = diff(jobs / "fsdp" / "dump", jobs / "forgotten_weight" / "dump")["collectives"]
    assert (less["axes"], less["status"]) == ("fsdp", "shrank")
    assert (less["base_bytes"], less["new_bytes"]) == (12 * WEIGHT, 6 * WEIGHT)
    assert diff(jobs / "mixed" / "dump", jobs / "mixed" / "text")["collectives"] == []
