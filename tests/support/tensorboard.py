"""A real TensorBoard on a free loopback port."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from email.message import Message

import psutil

# With this marker TensorBoard does not import TensorFlow, which takes seconds.
WITHOUT_TENSORFLOW = "sys.modules['tensorboard.compat.notf'] = sys"
WITHOUT_XPROF = "sys.modules['xprof'] = sys.modules['tensorboard_plugin_profile'] = None"

_MAIN = """
import sys
{prelude}
from tensorboard import default, main, program
if {alone}:
    from tb_tpu_profile.web.loader import Loader
    default.get_dynamic_plugins = lambda: [Loader]
main.run_main()
"""


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.body)


class TensorBoard:
    """
    with TensorBoard("--logdir", logdir) as server:
        server.get("data", run="run", tag="hlo_stats").json()

    `alone=False` starts it as users do: plugins found by entry point, beside XProf and TensorFlow.
    """

    def __init__(self, *flags, alone=True, prelude="", env=None):
        flags = [str(flag) for flag in flags]
        if not any(flag.startswith("--load_fast") for flag in flags):
            flags.append("--load_fast=false")
        lines = [WITHOUT_TENSORFLOW, WITHOUT_XPROF, prelude] if alone else [prelude]
        code = _MAIN.format(prelude="\n".join(lines), alone=alone)
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.process = psutil.Popen(
            [sys.executable, "-c", code, "--host=127.0.0.1", "--port=0", *flags],
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=env,
        )
        self.url = self._wait_for_address()

    def _wait_for_address(self):
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            if found := re.search(r" at (http://\S+/) ", self.log):
                return found[1]
            time.sleep(0.05)
        log = self.log
        self.stop()
        raise RuntimeError(f"TensorBoard did not start:\n{log}")

    @property
    def log(self):
        with open(self._log.name, errors="replace") as file:
            return file.read()

    def workers(self):
        alive = (p for p in self.process.children() if p.status() != psutil.STATUS_ZOMBIE)
        return [p for p in alive if "tb_tpu_profile.web.worker_main" in p.cmdline()]

    def request(self, method, route, /, headers=None, **params):
        """`route` is below the plugin's prefix."""
        url = f"{self.url}data/plugin/tpu_profile/{route}?{urllib.parse.urlencode(params)}"
        return fetch(urllib.request.Request(url, method=method, headers=headers or {}))

    def get(self, route, /, **params):
        return self.request("GET", route, **params)

    def post(self, route, /, **params):
        return self.request("POST", route, **params)

    def stop(self):
        if self.process.poll() is None:
            children = self.process.children()
            self.process.terminate()
            self.process.wait()
            for child in psutil.wait_procs(children, timeout=2)[1]:
                child.kill()
        self._log.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


def fetch(request):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(request, timeout=240)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Answer(response.status, response.headers, response.read())
