"""Checks an installed package as a user meets it: the command, then plain `tensorboard`."""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from importlib import resources
from pathlib import Path

SCRIPTS = Path(sysconfig.get_path("scripts"))
RUNS = str(resources.files("tb_tpu_profile") / "demo" / "runs")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def command(*arguments):
    output = subprocess.check_output([SCRIPTS / "tb-tpu-profile", *arguments, "--format", "json"])
    return json.loads(output)


def fetch(url):
    with OPENER.open(url, timeout=120) as reply:
        return reply.read()


def check_tab(url, run):
    listing = json.loads(fetch(f"{url}data/plugins_listing"))
    assert listing["tpu_profile"]["enabled"], listing
    tab = f"{url}data/plugin/tpu_profile"
    assert b"render" in fetch(f"{tab}/index.js")
    assert run in json.loads(fetch(f"{tab}/runs"))
    assert b"jit_" in fetch(f"{tab}/module_list?run={run}")


def main():
    run = command("runs", RUNS)[0]
    assert command("show", "overview", run["path"])["step_count"] > 0
    assert command("query", run["path"], "SELECT count(*) n FROM ops")[0]["n"] > 0
    flags = [f"--logdir={RUNS}", "--host=127.0.0.1", "--port=0", "--load_fast=false"]
    start = [sys.executable, "-m", "tensorboard.main", *flags]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as elsewhere:
        board = subprocess.Popen(start, cwd=elsewhere, stderr=subprocess.PIPE, text=True)
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in board.stderr)
            check_tab(next(filter(None, addresses))[0], run["name"])
        finally:
            board.kill()
            board.wait()
    print(f"{Path(RUNS).parents[1]} works")


if __name__ == "__main__":
    main()
