"""Asks XProf, the answer key, in a process of its own: it logs heavily and can abort."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.peers import run_python


def ask_xprof(paths, questions):
    """One answer per (tool, params) question: parsed JSON, else text, or None for no data."""
    with tempfile.TemporaryDirectory() as folder:
        # XProf writes caches beside its input and keys them by folder.
        copies = [shutil.copyfile(path, Path(folder, Path(path).name)) for path in paths]
        answers = Path(folder, "answers")
        request = json.dumps([[str(copy) for copy in copies], list(questions), str(answers)])
        run_python("xprof", "-m", __name__, input=request)
        return json.loads(answers.read_text())


def records(table):
    """The rows of a Google DataTable, by column id."""
    ids = [column["id"] for column in table["cols"]]
    cells = ([cell and cell.get("v") for cell in row["c"]] for row in table.get("rows", []))
    return [dict(zip(ids, row, strict=False)) for row in cells]


def _answer(convert, paths, tool, params):
    try:
        data, _ = convert.xspace_to_tool_data(paths, tool, {"use_saved_result": False, **params})
    except ValueError:
        return None
    text = data.decode() if isinstance(data, bytes) else data
    try:
        return json.loads(text) if text else None
    except json.JSONDecodeError:
        return text


if __name__ == "__main__":
    from xprof.convert import raw_to_tool_data

    paths, questions, target = json.load(sys.stdin)
    raw_to_tool_data.xspace_to_tool_names(paths)  # extracts the HLO that other tools need
    Path(target).write_text(json.dumps([_answer(raw_to_tool_data, paths, *q) for q in questions]))
