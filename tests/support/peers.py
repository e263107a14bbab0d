"""JAX, TensorFlow and XProf, which `make test` installs and `make test-versions` cannot."""

import importlib.util

import pytest


def require(name):
    """Skips the test, or the module that is being imported, without importing the peer."""
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not installed", allow_module_level=True)
