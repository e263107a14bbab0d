import json
import subprocess
import sys

import pytest

from tb_tpu_profile import ProfileError, open_run
from tests.support.peers import require
from tests.support.shared import CORPUS, XPLANE_CASES, needs_corpus, xplanes

pytestmark = needs_corpus

COUNT_WITH_JAX = """
import json, sys
from jax.profiler import ProfileData
def totals(path):
    data = ProfileData.from_file(path)
    lengths = [e.duration_ns for p in data.planes for line in p.lines for e in line.events]
    return len(lengths), sum(lengths)
print(json.dumps({path: totals(path) for path in sys.argv[1:]}))
"""


@pytest.fixture(scope="module")
def by_jax():
    require("jax")
    paths = [str(path) for case in XPLANE_CASES for path in xplanes(case)]
    return json.loads(subprocess.check_output([sys.executable, "-c", COUNT_WITH_JAX, *paths]))


@pytest.mark.parametrize("case", XPLANE_CASES)
def test_event_count_and_total_time_equal_jaxs(case, by_jax):
    count, total_ns = map(sum, zip(*(by_jax[str(path)] for path in xplanes(case)), strict=True))
    text = "SELECT count(*) n, sum(duration_ps) / 1000 ns FROM events WHERE NOT derived"
    (ours,) = open_run(CORPUS / case).sql(text).to_pylist()
    assert ours["n"] == count
    assert ours["ns"] == pytest.approx(total_ns, abs=count)  # JAX drops the picoseconds


def test_a_file_saved_as_text_is_named_and_explained():
    with pytest.raises(ProfileError, match=r"tpu_inference_2\.xplane\.pb.*saved as text"):
        open_run(CORPUS / "damaged-xplane-text-mangled").view("timeline")
