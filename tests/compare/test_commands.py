import csv
import io
import json

import pytest

from tb_tpu_profile import diff
from tests.support.command import run_command
from tests.support.small_runs import trace_json_bytes, write
from tests.support.tpu_training import Training


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return Training().save(folder, "base"), Training(slow_layers={1: 1.5}).save(folder, "slow")


def test_every_format_gives_the_numbers_that_python_does(runs):
    expected = diff(*runs)
    assert json.loads(run_command("diff", *runs, "--format", "json").stdout) == expected
    for options, key in (((), "scopes"), (("--table", "ops"), "ops")):
        printed = run_command("diff", *runs, "--format", "csv", *options).stdout
        rows = [(r["name"], int(r["new_ps"])) for r in csv.DictReader(io.StringIO(printed))]
        assert rows == [(row["name"], row["new_ps"]) for row in expected[key]]
    text = run_command("diff", *runs).stdout
    assert text.startswith(expected["summary"])
    assert expected["scopes"][0]["name"] in text
    assert "the mean of 8 steps and 2 cores" in text


@pytest.mark.parametrize(("limit", "code"), [(0, 3), (15, 3), (17, 0)])
def test_the_gate_trips_after_printing(runs, limit, code):
    result = run_command("diff", *runs, "--fail-over", limit, "--format", "json")
    assert result.code == code
    assert json.loads(result.stdout)["step_time"]["change"] == pytest.approx(0.16, abs=0.005)
    assert ("over the limit" in result.stderr) == (code == 3)


def test_a_faster_or_equal_run_passes_any_gate(runs):
    assert run_command("diff", *runs[::-1], "--fail-over", 0).code == 0
    assert run_command("diff", runs[0], runs[0], "--fail-over", 0).code == 0


def test_a_gate_without_steps_fails(runs, tmp_path):
    trace = write(tmp_path / "trace.json", trace_json_bytes())
    assert run_command("diff", runs[0], trace).code == 0
    result = run_command("diff", runs[0], trace, "--fail-over", 5)
    assert result.code == 1
    assert "cannot be checked. The new run has no step time" in result.stderr


def test_bad_requests(runs, tmp_path):
    for limit in ("nan", "-1", "much"):
        assert run_command("diff", *runs, "--fail-over", limit).code == 2
    damaged = write(tmp_path / "host.xplane.pb", b"\xff" * 64)
    for path in (tmp_path / "missing", damaged):
        result = run_command("diff", runs[0], path)
        assert (result.code, result.stdout) == (1, "")
        assert path.name in result.stderr
