"""A large run's overview is worked out on several threads."""

import threading

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.views.overview import ahead
from tests.support.hlo import two_modules
from tests.support.tpu_training import Training


@pytest.mark.parametrize("job", [two_modules, Training])
@pytest.mark.parametrize("cores", [2, 8])
def test_the_threads_change_nothing_and_end_with_the_answer(tmp_path, monkeypatch, job, cores):
    monkeypatch.setattr(ahead, "usable_cores", lambda: cores)
    alone = open_run(job().save(tmp_path / "alone")).view("overview")
    monkeypatch.setattr(ahead, "_LEAST_EVENTS", 0)
    threads, rate = [], ahead.utilization
    monkeypatch.setattr(
        ahead,
        "utilization",
        lambda profile: (threads.append(threading.current_thread()), rate(profile)),
    )
    assert open_run(job().save(tmp_path / "beside")).view("overview") == alone
    assert [thread.is_alive() for thread in threads] == [False]


@pytest.mark.parametrize("peaks", [True, False])
def test_flops_are_counted_ahead_only_for_a_run_with_a_peak(tmp_path, monkeypatch, peaks):
    monkeypatch.setattr(ahead, "_LEAST_EVENTS", 0)
    monkeypatch.setattr(ahead, "usable_cores", lambda: 8)
    monkeypatch.setattr(ahead, "traced_flops", (asked := []).append)
    (trace,) = Training(peaks=peaks).save(tmp_path).rglob("*.xplane.pb")
    trace.write_bytes(trace.read_bytes().replace(b"TPU v6 Lite", b"TPU unknown"))
    overview = open_run(trace).view("overview")
    assert bool(asked) == (overview["budget"]["mfu"] is not None) == peaks
