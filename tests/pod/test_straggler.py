import random

import pytest

from tb_tpu_profile import open_run
from tests.pod import jax_job
from tests.support import tpu_training
from tests.support.peers import require
from tests.support.tpu_training import Training
from tests.support.xspace import MS, US


def findings(folder):
    return open_run(folder).view("overview")["findings"]


def stragglers(folder):
    return [finding for finding in findings(folder) if finding["rule"] == "straggler"]


def test_one_slow_host_among_96(tmp_path):
    job = Training(hosts=96, cores=1, layers=1, steps=6, slow_hosts={71: 1.2})
    (finding,) = findings(job.save(tmp_path))
    assert (finding["rule"], finding["subject"]) == ("straggler", "worker-71")
    assert "constantly" in finding["summary"]
    assert "its ops take 20% longer" in finding["summary"]


def test_of_two_hosts_with_the_op_that_is_slow(tmp_path, monkeypatch):
    scaled = tpu_training._Host.scaled

    def one_op_slower(host, duration_ps, step):
        return scaled(host, duration_ps, step) + 3 * MS * (host.index == 1 and duration_ps == MS)

    def timed(ops):
        ops[0].duration_ps = MS
        return ops

    monkeypatch.setattr(tpu_training._Host, "scaled", one_op_slower)
    (finding,) = stragglers(Training(hosts=2, edit_ops=timed).save(tmp_path))
    assert finding["subject"] == "worker-1"
    assert finding["summary"].endswith("most of all `fusion.1` (+3 ms).")
    assert finding["recoverable_ps"] == pytest.approx(3 * MS, 0.01)


def test_a_slow_loader_is_named_and_no_general_rule_repeats_it(tmp_path, monkeypatch):
    def load(host):
        host.spend("read_shard", 14 * MS if host.index == 2 else 300 * US)

    monkeypatch.setattr(tpu_training._Host, "load", load)
    (finding,) = findings(Training(hosts=5).save(tmp_path))
    assert (finding["rule"], finding["subject"]) == ("straggler", "worker-2")
    assert "on the host, in loading input: `read_shard`" in finding["summary"]


@pytest.mark.parametrize("hosts", [2, 6])
def test_a_wandering_straggler(tmp_path, hosts):
    job = Training(hosts=hosts, steps=12, slow_hosts=lambda h, s: 1.2 if h == s % hosts else 1)
    (finding,) = stragglers(job.save(tmp_path))
    assert "wandering" in finding["summary"]
    assert "constant" not in finding["summary"]


def test_a_host_that_is_slow_in_every_other_step(tmp_path):
    job = Training(hosts=3, steps=12, slow_hosts=lambda h, s: 1.3 if h == 1 and s % 2 else 1)
    (finding,) = stragglers(job.save(tmp_path))
    assert finding["subject"] == "worker-1"
    assert "slow at times" in finding["summary"]


def test_each_of_several_slow_hosts(tmp_path):
    job = Training(hosts=6, cores=1, slow_hosts={1: 1.1, 4: 1.3})
    assert [finding["subject"] for finding in stragglers(job.save(tmp_path))] == [
        "worker-4",
        "worker-1",
    ]


def test_hosts_that_share_no_collective(tmp_path):
    job = Training(hosts=3, all_reduce_ps=0, slow_hosts={0: 1.2})
    assert [finding["subject"] for finding in stragglers(job.save(tmp_path))] == ["worker-0"]


@pytest.mark.parametrize(("hosts", "seed"), [(2, 0), (2, 1), (3, 2), (4, 3), (16, 4)])
def test_equal_hosts_raise_nothing_in_spite_of_noise(tmp_path, hosts, seed):
    def noise(host, step):
        return random.Random(f"{seed} {host} {step}").gauss(1, 0.05)

    job = Training(hosts=hosts, cores=1, steps=10, slow_hosts=noise, jitter=0.1, late_hosts={1: 1})
    overview = open_run(job.save(tmp_path)).view("overview")
    assert "straggler" in [check["rule"] for check in overview["passed"]]


def test_a_real_job_of_three_processes(tmp_path):
    require("jax")
    runs = jax_job.record(tmp_path, processes=3, slow=1)
    for case, cause in (("loader", "`load_batch`"), ("ops", "its ops take")):
        first = findings(runs[case])[0]
        assert (first["rule"], first["subject"]) == ("straggler", "rank1")
        assert cause in first["summary"]
    (collective,) = open_run(runs["loader"]).view("pod")["collectives"]
    assert (collective["bytes"], collective["group_size"]) == (256 * 256 * 4, 3)
    assert collective["waiting_ps"] > jax_job.PAUSE_SECONDS * 1e12 / 4


@pytest.mark.parametrize("damaged", [1, 4])
@pytest.mark.parametrize("percent", range(10, 100, 21))
def test_a_file_that_is_cut_short_makes_no_straggler(tmp_path, damaged, percent):
    folder = Training(hosts=6, slow_hosts={4: 1.2}).save(tmp_path)
    file = folder / f"worker-{damaged}.xplane.pb"
    file.write_bytes(file.read_bytes()[: file.stat().st_size * percent // 100])
    view = open_run(folder).view("pod")
    assert [host["host"] for host in view["absent_hosts"]] == [f"worker-{damaged}"]
    assert len(view["collectives"]) == 1
    is_compared = "worker-4" in [host["host"] for host in view["hosts"]]
    assert [finding["subject"] for finding in stragglers(folder)] == ["worker-4"] * is_compared


@pytest.mark.parametrize("renamed", [1, 4])
def test_a_host_whose_collectives_have_other_names_is_judged_by_its_work(tmp_path, renamed):
    job = {"hosts": 6, "slow_hosts": {4: 1.2}}
    folder = Training(**job).save(tmp_path)
    name = f"worker-{renamed}"
    Training(**job, first_op_number=500).spaces()[name].save(tmp_path, name)
    assert [finding["subject"] for finding in stragglers(folder)] == ["worker-4"]


def test_a_host_that_stalls_one_step_is_not_an_all_clear(tmp_path):
    job = Training(hosts=4, slow_hosts=lambda host, step: 3 if (host, step) == (1, 4) else 1)
    run = open_run(job.save(tmp_path))
    pod, (finding,) = run.view("pod"), run.view("overview")["findings"]
    assert (pod["verdict_level"], pod["stragglers"][0]["pattern"]) == ("warning", "stall")
    assert (finding["rule"], finding["subject"]) == ("straggler", "worker-1")
