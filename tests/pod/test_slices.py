"""Traffic between slices, with XProf as the answer key."""

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.web.xprof import megascale_stats
from tests.pod.slices import SHAPE_BYTES, slice_host
from tests.support.tpu_training import Training
from tests.support.xprof_peer import ask_xprof, records
from tests.support.xspace import MS, US


def test_equal_to_xprof_for_one_host_and_for_all(tmp_path):
    slice_host().save(tmp_path, "a")
    folder = slice_host(steps=2, stall_ps=900 * US).save(tmp_path, "b")
    questions = [("megascale_stats", {"host": host}) for host in ("a", "ALL_HOSTS")]
    answers = ask_xprof(sorted(folder.iterdir()), questions)
    for hosts, (theirs,) in zip((["a"], []), answers, strict=True):
        (ours,) = megascale_stats.answer(open_profile(folder).select(hosts), {})
        assert ours["cols"] == theirs["cols"]
        expected = {row["rendezvous_name"]: row for row in records(theirs)}
        assert len(records(ours)) == len(expected) == 5
        for row in records(ours):  # XProf keeps whole microseconds
            assert row == pytest.approx(expected[row["rendezvous_name"]], abs=0.004)


def test_in_the_view(tmp_path):
    slices = open_run(slice_host().save(tmp_path)).view("pod")["slices"]
    reduce = next(row for row in slices if row["transfer_type"] == "ALL_REDUCE")
    assert reduce["bytes"] == 2 * SHAPE_BYTES * 3 // 4
    assert reduce["slack_ps"] == 5 * MS + 7 * US
    assert reduce["required_bytes_per_second"] == pytest.approx(reduce["bytes"] / 5.007e-3)


def test_one_slice_has_none(tmp_path):
    assert not megascale_stats.has_data(open_profile(Training(hosts=2).save(tmp_path)))
