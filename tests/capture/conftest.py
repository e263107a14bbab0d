import contextlib
import tempfile

import pytest


@pytest.fixture
def serve():
    """`serve(Tf115())` starts a server for the length of the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def logdir(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def rescue_folder(tmp_path, monkeypatch):
    """Stands in for the temporary folder, where bytes that could not be saved are kept."""
    folder = tmp_path / "rescue"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def no_back_off(monkeypatch):
    monkeypatch.setattr("tb_tpu_profile.capture.engine._FIRST_BACK_OFF_S", 0.01)
