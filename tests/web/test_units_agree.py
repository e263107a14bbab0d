import json
from pathlib import Path

import pytest

from tb_tpu_profile.model import units

CASES = Path(__file__).parents[2] / "frontend/src/widgets/format.cases.json"


@pytest.mark.parametrize("kind", ["time", "bytes", "share"])
def test_the_server_writes_quantities_as_the_tab_does(kind):
    values, texts = zip(*json.loads(CASES.read_text(encoding="utf-8"))[kind], strict=True)
    assert tuple(map(getattr(units, f"format_{kind}"), values)) == texts
