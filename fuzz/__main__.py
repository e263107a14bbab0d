"""Runs one target: `python -m fuzz TARGET FOUND_FOLDER [libFuzzer's arguments]`."""

import sys
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tb_tpu_profile"]):
    from fuzz.targets import TARGETS
    from tb_tpu_profile.readers.formats import FORMATS

    READERS = [format.reader for format in FORMATS]

target, found = TARGETS[sys.argv[1]], Path(sys.argv[2])


def try_one(data: bytes) -> None:
    """Keeps the shortest input for each place that raises, and goes on looking for others."""
    try:
        target(data)
    except Exception as error:  # noqa: BLE001
        frames = traceback.extract_tb(error.__traceback__)
        last = next((f for f in reversed(frames) if "tb_tpu_profile" in f.filename), frames[-1])
        kept = found / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
        if not kept.exists() or len(data) < kept.stat().st_size:
            kept.write_bytes(data)
            kept.with_suffix(".txt").write_text(traceback.format_exc())


atheris.Setup([sys.argv[0], *sys.argv[3:]], try_one)
atheris.Fuzz()
