"""The smallest profiles that open, for tests of everything but their content."""

import json
from pathlib import Path

from tests.support.xspace import US, Space


def xplane_bytes(events=3, name="work", start_ns=None):
    space = Space(start_ns)
    line = space.plane("/host:CPU").line("main")
    for number in range(events):
        line.event(name, number * 10 * US, 5 * US, number=number)
    return space.bytes()


def trace_json_bytes(events=3, name="work"):
    slices = [{"ph": "X", "name": name, "ts": n * 10, "dur": 5, "pid": 1} for n in range(events)]
    return json.dumps({"traceEvents": slices}).encode()


def write(path, data=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(xplane_bytes() if data is None else data)
    return path


def event_count(run):
    return run.sql("SELECT count(*) FROM events WHERE NOT derived")[0][0].as_py()


def notices(run):
    """Code -> the name of the file that it is about."""
    rows = run.sql("SELECT code, file FROM notices").to_pylist()
    return {row["code"]: Path(row["file"]).name for row in rows}
