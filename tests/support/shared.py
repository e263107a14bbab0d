"""Real public profiles, which are kept beside the checkout rather than in it."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("TB_TPU_PROFILE_SAMPLES", Path(__file__).parents[3] / "shared"))
CORPUS = SHARED / "corpus"
FIXTURES = Path(__file__).parents[1] / "fixtures"

needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason=f"the sample profiles are not in {SHARED}"
)

# Cases whose run is read from an xplane.
XPLANE_CASES = (
    "jax-gpu-mi300-conv-hlo",
    "jax-gpu-te-fused-attn",
    "tf2-cpu-empty-step-graph",
    "tf2-gpu-demo-multi-worker",
    "tpu-v4-jax-matmul",
    "tpu-v6e-xprof-inference",
    "xla-cpu-reactant",
)


def xplanes(case):
    return sorted((CORPUS / case).rglob("*.xplane.pb"))
