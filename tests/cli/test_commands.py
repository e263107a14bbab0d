import csv
import io
import json
import re
import signal
import subprocess
import sys
import urllib.request

import pytest

import tb_tpu_profile
from tb_tpu_profile.api.views import VIEWS
from tests.support.command import run_command
from tests.support.small_runs import write, xplane_bytes
from tests.support.tpu_training import Training


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("logs")
    Training(hosts=2).save(logdir)
    return logdir


def test_runs(logs):
    (run,) = json.loads(run_command("runs", logs, "--format", "json").stdout)
    path = str(logs / "plugins/profile/run")
    assert run == {"name": "run", "path": path, "hosts": ["worker-0", "worker-1"]}
    assert "worker-1" in run_command("runs", logs).stdout


@pytest.mark.parametrize("view", VIEWS)
def test_show_prints_what_python_gives_in_every_format(logs, view):
    shown = {f: run_command("show", view, logs, "--format", f) for f in ("json", "csv", "table")}
    assert [result.code for result in shown.values()] == [0, 0, 0]
    assert json.loads(shown["json"].stdout) == tb_tpu_profile.open_run(logs).view(view)
    assert list(csv.DictReader(io.StringIO(shown["csv"].stdout)))
    assert shown["table"].stdout.strip()


def test_view_options_and_hosts(logs):
    flags = ["--hosts", "worker-1", "--by=category", "--format", "json"]
    expected = tb_tpu_profile.open_run(logs).view("ops", hosts=["worker-1"], by="category")
    assert json.loads(run_command("show", "ops", logs, *flags).stdout) == expected
    assert expected != tb_tpu_profile.open_run(logs).view("ops", by="category")


def test_every_number_in_json_is_a_number(logs):
    text = "SELECT sum(self_ps) total, 1.5 a, NULL a, 'nan'::DOUBLE nan FROM ops"
    (row,) = json.loads(run_command("query", logs, text, "--format", "json").stdout)
    assert type(row.pop("total")) is int
    assert row == {"a": 1.5, "a_1": None, "nan": "NaN"}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["show", "overveiw", "{logs}"], 2, "The views are"),
        (["show", "ops", "{logs}", "--colour", "red"], 2, "no option 'colour'"),
        (["show", "ops", "{logs}", "--hosts", "other"], 2, "no host 'other'"),
        (["show", "ops", "{logs}", "--format", "xml"], 2, "xml"),
        (["show", "ops", "{logs}/absent"], 1, "absent does not exist"),
        (["runs", "{logs}/absent"], 1, "absent does not exist"),
        (["query", "{logs}", "SELEC 1"], 1, "syntax error"),
    ],
)
def test_failures_have_a_code_and_one_message(logs, arguments, code, message):
    result = run_command(*(argument.format(logs=logs) for argument in arguments))
    assert (result.code, result.stdout) == (code, "")
    assert message in result.stderr


def test_names_cannot_act_on_a_terminal_or_a_spreadsheet(tmp_path):
    file = write(tmp_path / "h.xplane.pb", xplane_bytes(1, name="=1+[red]\x1b[2J"))
    text = "SELECT name FROM events"
    assert r"=1+[red]\x1b[2J" in run_command("query", file, text).stdout
    assert "\x1b" not in run_command("show", "overview", file).stdout
    assert run_command("query", file, text, "--format", "csv").stdout.startswith("name\n'=1+")


def test_doctor(tmp_path):
    write(tmp_path / "run/h.xplane.pb", b"")
    result = run_command("doctor", tmp_path)
    assert (result.code, "h.xplane.pb cannot be read" in result.stdout) == (0, True)
    assert run_command("doctor", tmp_path / "absent").code == 1


def test_version_help_and_completion():
    assert run_command("--version").stdout.split() == ["tb-tpu-profile", tb_tpu_profile.__version__]
    assert "--install-completion" in run_command("--help").stdout
    for command in re.findall(r"^  ([a-z]+)  ", run_command("--help").stdout, re.MULTILINE):
        assert (
            f"tb-tpu-profile {command}" in run_command(command, "--help").stdout.partition("\n")[2]
        )


def test_serve_opens_a_single_file_and_stops_when_told(tmp_path):
    file = write(tmp_path / "h.xplane.pb")
    command = [sys.executable, "-m", "tb_tpu_profile", "serve", file, "--port=0", "--format=json"]
    with subprocess.Popen([*command, "--host=127.0.0.1"], stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"].partition("#")[0]
            with urllib.request.urlopen(f"{url}data/plugin/tpu_profile/runs") as reply:
                assert json.load(reply) == ["h.xplane.pb"]
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
