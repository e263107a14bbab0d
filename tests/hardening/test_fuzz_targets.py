"""The fuzzer's targets, without the fuzzer: on their seeds, and on each input that once failed."""

import pytest

from fuzz.seeds import own_seeds
from fuzz.targets import PARSERS, TARGETS
from tests.support.shared import FIXTURES


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_their_halves_and_past_failures_raise_nothing(target):
    parsers = PARSERS[target]
    seeds = [bytes([parsers.index(name)]) + data for name, data in own_seeds() if name in parsers]
    assert {seed[0] for seed in seeds} == set(range(len(parsers)))
    failures = [path.read_bytes() for path in FIXTURES.glob(f"crashes/{target}/*")]
    for data in (b"", *seeds, *(seed[: len(seed) // 2] for seed in seeds), *failures):
        TARGETS[target](data)
