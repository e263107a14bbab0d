"""Step times and verdicts in the list of runs."""

import json
import os

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.store import headlines
from tb_tpu_profile.store.reading import HostReader
from tb_tpu_profile.web.messages import Request
from tb_tpu_profile.web.routes.table import Router
from tb_tpu_profile.web.settings import Settings
from tests.support.command import run_command
from tests.support.tpu_training import Training
from tests.support.xla_metrics import save_reports, training


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "headlines"


@pytest.fixture
def logdir(tmp_path, kept):
    for name in ("read", "unread"):
        Training(hosts=2, steps=4).save(tmp_path / "logs", name)
    return tmp_path / "logs"


def listed(logdir):
    """As a server that has just started lists them, without reading any."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(HostReader, "read")
        reply = Router(Settings({"": str(logdir)})).answer(Request("GET", "api/runs", {}))
    return {run["name"]: (run.get("step_ps"), run.get("verdict")) for run in json.loads(reply.body)}


@pytest.mark.parametrize("with_metrics", [False, True])
def test_what_the_command_line_read_is_listed_until_its_files_change(logdir, with_metrics):
    if with_metrics:
        save_reports(logdir, training())
    folder = logdir / "plugins" / "profile" / "read"
    overview = json.loads(run_command("show", "overview", folder, "--format", "json").stdout)
    headline = overview["step_time_ps"], overview["verdict"]
    assert listed(logdir) == {"read": headline, "unread": (None, None)}
    Training(hosts=2, steps=5).save(logdir, "read")
    assert listed(logdir)["read"] == (None, None)


def test_comparing_lists_both_runs(logdir):
    run_command("diff", *(logdir / "plugins" / "profile").iterdir())
    assert [verdict.split(":")[0] for _, verdict in listed(logdir).values()] == [
        "The TPU itself limits this job"
    ] * 2


def test_some_hosts_do_not_speak_for_the_run(logdir):
    open_run(logdir / "plugins" / "profile" / "read").view("overview", hosts="worker-0")
    assert listed(logdir)["read"] == (None, None)


def test_entries_are_bounded_and_damage_is_ignored(logdir, kept, monkeypatch):
    open_run(logdir / "plugins" / "profile" / "unread").view("overview")
    monkeypatch.setattr(headlines, "_MOST_BYTES", next(kept.iterdir()).stat().st_size + 20)
    open_run(logdir / "plugins" / "profile" / "read").view("overview")
    [entry] = os.listdir(kept)
    assert listed(logdir)["read"][0] > 0
    (kept / entry).write_bytes(b'{"step_ps": \xff')
    assert listed(logdir)["read"] == (None, None)
    open_run(logdir / "plugins" / "profile" / "read").view("overview")
    assert listed(logdir)["read"][0] > 0
