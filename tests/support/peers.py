"""JAX, TensorFlow and XProf, which `make test` installs and `make test-versions` cannot."""

import importlib.util
import subprocess
import sys

import pytest


def require(name):
    """Skips the test, or the module that is being imported, without importing the peer."""
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed", allow_module_level=True)


def run_python(peer, *arguments, input=None):
    """Runs a job that needs `peer` in a process of its own, and returns what it printed."""
    require(peer)
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout
