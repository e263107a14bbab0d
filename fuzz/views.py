"""Puts odd but well-formed runs through every view, table and route.

    python -m fuzz.views FOLDER [SECONDS [FIRST_SEED]]

A run that fails stays in FOLDER under its seed, and each new kind of failure is printed.
From seed 0, the extremes of `odd_spaces` come first.
"""

import faulthandler
import itertools
import logging
import os
import random
import shutil
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path

from tests.support.every_question import faults, odd_run
from tests.support.odd_spaces import ODDITIES, SPACES, odd_space
from tests.support.small_runs import write

_HANG_SECONDS = 120


def odd_runs(first_seed: int) -> Iterator[tuple[str, dict[str, bytes]]]:
    for name, oddity in itertools.product(SPACES, ODDITIES) if first_seed == 0 else ():
        yield f"{name}-{oddity}", {name: odd_space(name, oddity)}
    for seed in itertools.count(first_seed):
        yield str(seed), odd_run(random.Random(seed))


def place_of(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "tb_tpu_profile" in frame.filename]
    return f"{ours[-1].filename}:{ours[-1].lineno}" if ours else str(error)[:60]


def main(work: Path, seconds: int = 600, first_seed: int = 0) -> int:
    os.environ["TB_TPU_PROFILE_CACHE"] = str(work / "cache")
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's overflows
    logging.getLogger("tb_tpu_profile.web").setLevel(logging.CRITICAL)  # it would repeat them
    deadline, seen, tried, failed = time.monotonic() + seconds, set(), 0, 0
    for label, files in odd_runs(first_seed):
        for name, data in files.items():
            write(work / label / name, data)
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        found = faults(work / label)
        for question, error in found:
            if (place := place_of(error)) not in seen:
                seen.add(place)
                print(f"{label} {question}\n  {place}: {error!r:.300}", flush=True)
        tried, failed = tried + 1, failed + bool(found)
        if not found:
            shutil.rmtree(work / label)
        if time.monotonic() > deadline:
            break
    print(f"{tried} runs, of which {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:])))
