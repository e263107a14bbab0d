import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tb_tpu_profile import capture_tpu_profile, list_runs
from tb_tpu_profile.cli import main
from tests.support.profiler_servers import (
    Current,
    OldTpuNode,
    Tf115,
    TpuNode,
    Unstoppable,
    closed_address,
)

pytestmark = pytest.mark.usefixtures("no_back_off")


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `tb-tpu-profile ...`, or `entry`, and returns its exit code, stdout and stderr."""

    def run(*arguments, entry=lambda: main.run(sys.argv[1:])):
        monkeypatch.setattr(sys, "argv", ["program", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            entry()
        return exit.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def old_command(command):
    return lambda *arguments: command(*arguments, entry=capture_tpu_profile.main)


def test_capture_prints_its_result_and_names_who_failed(command, serve, logdir):
    server, down = serve(Current()), closed_address()
    flags = ["--duration-ms", 20, "--option", "tpu_sc_dma=true", "--format", "json"]
    code, out, err = command("capture", f"{server.address},{down}", "--logdir", logdir, *flags)
    result = json.loads(out)
    assert (code, result["hosts"], result["failed"]) == (0, [server.label], [down])
    assert f"{down} is unreachable" in err
    assert server.requests()[0].opts.advanced_configuration["tpu_sc_dma"].bool_value


def test_capture_finds_the_workers_of_its_own_slice(command, serve, logdir, monkeypatch):
    server = serve(Current())
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "127.0.0.1")
    code, out, _ = command(
        "capture", "--logdir", logdir, "--port", server.port, "--duration-ms", 20
    )
    assert (code, out) == (0, f"{list_runs(logdir)[0]['path']}\n")


@pytest.mark.parametrize(
    ("arguments", "expected", "words"),
    [
        (["{down}"], 1, "jax.profiler.start_server"),
        (["{server}", "--continuous"], 1, "does not offer continuous profiling"),
        ([], 2, "Give the address"),
        (["{server}", "--duration-ms=0"], 2, "from 1 to 600,000"),
        (["{server}", "--tpu=name"], 2, "not both"),
    ],
)
def test_capture_exit_codes(arguments, expected, words, command, serve, logdir):
    addresses = {"down": closed_address(), "server": serve(Current()).address}
    arguments = [argument.format(**addresses) for argument in arguments]
    code, out, err = command("capture", "--logdir", logdir, *arguments)
    assert (code, out, words in err) == (expected, "", True)


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM, signal.SIGHUP]])
def test_ctrl_c_or_a_kill_stops_early_and_keeps_the_data(signals, serve, logdir):
    server = serve(Current())
    flags = [f"--service_addr={server.address}", f"--logdir={logdir}", "--duration_ms=250000"]
    with subprocess.Popen(
        [sys.executable, "-m", "tb_tpu_profile.capture_tpu_profile", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert server.recording.wait(120)
            for number in signals:
                process.send_signal(number)
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, "may pass 2 GiB" in err) == (0, True)
    assert Path(out.strip(), f"{server.label}.xplane.pb").read_bytes() == server.xspace


def test_snapshots_skip_an_idle_spell_and_warn_of_a_server_left_running(command, serve, logdir):
    flags = ["--logdir", logdir, "--snapshots=3", "--duration-ms=10", "--format=json"]
    code, out, err = command("capture", serve(Unstoppable(idle_times=1)).address, *flags)
    assert {run["path"] for run in json.loads(out)} == {run["path"] for run in list_runs(logdir)}
    assert (code, len(json.loads(out))) == (0, 2)
    assert "the job was idle" in err and "may still be recording" in err
    assert command("capture", serve(Unstoppable(idle_times=3)).address, *flags)[0] == 1


def test_monitor_gives_figures_or_a_plain_message(command, serve):
    code, out, _ = command("monitor", serve(TpuNode()).address, "--count=2", "--format=json")
    first, second = json.loads(out)
    assert (code, second["sample"], first["infeed"]) == (0, 1, None)
    assert first["matrix_unit_utilization"] == pytest.approx(0.415)
    assert (first["device_idle"], first["step_time_ps"]) == (0.125, 80_500_000_000)
    code, _, err = command("monitor", serve(Current()).address)
    assert (code, "does not support monitoring" in err) == (1, True)


def test_the_old_flags_in_absl_spellings(old_command, serve, logdir):
    server = serve(Tf115(idle_times=3))
    code, out, err = old_command(
        *("--service_addr", f"grpc://{server.address}", "--tpu=ignored", f"--logdir={logdir}"),
        *("--tpu_zone=z", "--gcp_project=p", "--workers_list=", "-duration_ms", "15"),
        *("--num_tracing_attempts=4", "--noinclude_dataset_ops", "--host_tracer_level=1"),
        *("--monitoring_level=0", "--num_queries=1", "--display_timestamp=false"),
    )
    assert (code, "using --service_addr" in err) == (0, True)
    assert Path(out.strip(), "trace").is_file()
    request = server.requests()[3]
    assert (request.duration_ms, request.opts.host_tracer_level) == (15, 1)
    assert not request.opts.include_dataset_ops


def test_the_old_workers_list_captures_a_pod(old_command, serve, logdir):
    master = serve(TpuNode())
    flags = [f"--service_addr={master.address}", f"--logdir={logdir}", "--duration_ms=10"]
    assert old_command(*flags, "--workers_list=127.0.0.2,127.0.0.3")[0] == 0
    assert list_runs(logdir)[0]["hosts"] == ["127.0.0.2", "127.0.0.3"]


def test_the_old_monitoring_needs_no_logdir(old_command, serve):
    server = serve(OldTpuNode())
    flags = ["--monitoring_level=1", "--num_queries=3", "--nodisplay_timestamp"]
    code, out, _ = old_command(f"--service_addr={server.address}", *flags)
    assert (code, out.count("TPU type: TPU v2")) == (0, 3)
    request = server.requests("Monitor")[0]
    assert (request.duration_ms, request.monitoring_level, request.timestamp) == (1000, 1, False)


def test_the_old_command_never_exits_0_on_a_failure(old_command, serve, logdir):
    idle = f"--service_addr={serve(Current(idle_times=9)).address}"
    assert old_command(idle, f"--logdir={logdir}", "--duration_ms=5")[0] == 1
    assert old_command(f"--service_addr={closed_address()}", f"--logdir={logdir}")[0] == 1
    for usage in ([], [idle], [idle, "--monitoring_level=3"], ["--no_such_flag"], [idle, "stray"]):
        assert old_command(*usage)[0] == 2
    code, out, _ = old_command("--help")
    assert (code, "--num_tracing_attempts" in out) == (0, True)


def test_the_old_command_ignores_absls_logging_flags(old_command, serve, logdir):
    flags = ["--alsologtostderr", "--verbosity=1", "-v", "0", f"--logdir={logdir}"]
    assert (
        old_command("--service_addr", serve(Current()).address, "--duration_ms=5", *flags)[0] == 0
    )


def test_a_pod_may_have_more_workers_than_the_limit_on_open_files(serve, logdir):
    addresses = ",".join(serve(Current()).address for _ in range(40))
    flags = ["--logdir", logdir, "--duration-ms=10", "--format=json"]
    limited = ["sh", "-c", 'ulimit -Sn 32 && exec "$@"', "sh", sys.executable]
    out = subprocess.check_output([*limited, "-m", "tb_tpu_profile", "capture", addresses, *flags])
    assert len(json.loads(out)["hosts"]) == 40
