"""Folders that the hosts of one job wrote seconds apart."""

import pytest

from tb_tpu_profile import ProfileError, list_runs, open_run
from tb_tpu_profile.store.library import Library
from tests.support.tpu_training import Training

SPACES = Training(hosts=4, steps=4, layers=1, slow_hosts={1: 1.3}).spaces()
JOINED = "2025_03_01_10_00_59~all-hosts"


def write(logdir, host, time):
    return SPACES[f"worker-{host}"].save(logdir, f"worker-{host}", f"2025_03_01_{time}")


def joined(logdir):
    return {run["name"][11:19]: run["hosts"] for run in list_runs(logdir) if "~" in run["name"]}


def test_they_are_offered_as_one_run_as_well(tmp_path):
    for host, time in enumerate(("10_01_01", "10_00_59", "10_01_01")):
        write(tmp_path, host, time)
    first, *separate = list_runs(tmp_path)
    assert (first["name"], first["hosts"]) == (JOINED, ["worker-0", "worker-1", "worker-2"])
    assert len(separate) == 2
    assert open_run(tmp_path).name == JOINED
    assert Library({"": str(tmp_path)}).open(JOINED).files.hosts == first["hosts"]
    assert [run["hosts"] for run in list_runs(first["path"])] == [first["hosts"]]

    run = open_run(first["path"])
    assert run.view("pod")["stragglers"][0]["host"] == "worker-1"
    write(tmp_path, 3, "10_00_57")
    assert len(run.hosts) == run.view("pod")["host_count"] == 4


def test_each_capture_of_a_series_is_joined_on_its_own(tmp_path):
    for host, time in ((1, "10_00_00"), (0, "10_00_10"), (1, "10_00_12"), (0, "10_00_20")):
        write(tmp_path, host, time)
    write(tmp_path, 1, "10_00_21")
    both = ["worker-0", "worker-1"]
    assert joined(tmp_path) == {"10_00_20": both, "10_00_10": both}


def test_what_is_not_one_capture(tmp_path):
    write(tmp_path, 0, "10_00_00")
    write(tmp_path, 0, "10_00_02")
    write(tmp_path, 1, "10_05_00")
    write(tmp_path / "another job", 2, "10_05_01")
    SPACES["worker-3"].save(tmp_path, "worker-3", "baseline")
    assert joined(tmp_path) == {}
    with pytest.raises(ProfileError, match="does not exist"):
        open_run(tmp_path / "plugins" / "profile" / "2025_03_01_11_00_00~all-hosts")


def test_two_captures_from_a_client_stay_apart(tmp_path):
    for address, time in (("10.0.0.1_9012", "10_00_00"), ("10.0.0.2_9012", "10_00_05")):
        SPACES["worker-0"].save(tmp_path, address, f"2025_03_01_{time}")
    assert len(list_runs(tmp_path)) == 2
