"""Drives a stock Firefox through Marionette. Playwright can only drive its own patched build."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import psutil

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

_PREFERENCES = {
    "marionette.port": 0,
    # Without these, Firefox calls its maker's servers at every start.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def wait_for(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "Firefox did not get there in time"
        time.sleep(0.1)
    return found


class Marionette:
    def __init__(self, stream):
        self._stream = stream
        self._read()  # its greeting

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None, error
        return (result or {}).get("value")

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])


@contextlib.contextmanager
def firefox(profile):
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    process = psutil.Popen(
        [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile],
        env={**os.environ, "HOME": str(profile)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        port_file = profile / "MarionetteActivePort"
        port = int(wait_for(lambda: port_file.exists() and port_file.read_text()))
        with socket.create_connection(("127.0.0.1", port), 120) as link, link.makefile("rwb") as io:
            session = Marionette(io)
            session.call("NewSession")
            yield session
    finally:
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
