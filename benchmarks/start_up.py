"""What the plugin adds to the start of every `tensorboard` command."""

import statistics
import subprocess
import sys
import tempfile

from benchmarks.measuring import print_table, seconds

# The difference between two whole starts is lost in their noise, so our part is timed in place:
# importing the entry point, defining flags, loading, and listing routes.
_START = """
import sys, time
started = time.perf_counter()
sys.modules["tensorflow"] = None  # without TensorFlow it starts sooner, so our share is larger
from tensorboard import default, program

ours = 0.0
def timed(function):
    def run(*arguments):
        global ours
        before = time.perf_counter()
        result = function(*arguments)
        ours += time.perf_counter() - before
        return result
    return run

loader = timed(lambda: __import__("tb_tpu_profile.web.loader", fromlist=["Loader"]).Loader())()
def load(context, load=timed(loader.load)):
    plugin = load(context)
    plugin.get_plugin_apps = timed(plugin.get_plugin_apps)
    return plugin
loader.load, loader.define_flags = load, timed(loader.define_flags)
board = program.TensorBoard(plugins=[*default.get_static_plugins(), loader])
flags = ["--host=127.0.0.1", "--port=0", "--load_fast=false"]
board.configure(["tensorboard", "--logdir", sys.argv[1], *flags])
board.launch()
print(ours, time.perf_counter() - started)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as logdir:
        command = [sys.executable, "-c", _START, logdir]
        outputs = [subprocess.check_output(command, stderr=subprocess.DEVNULL) for _ in range(9)]
    columns = zip(*(map(float, output.split()) for output in outputs), strict=True)
    ours, whole = map(statistics.median, columns)
    row = (seconds(whole - ours), seconds(ours), f"{ours / (whole - ours):.1%}")
    print_table("TensorBoard's start-up", ("without the plugin", "the plugin", "added"), [row])


if __name__ == "__main__":
    main()
