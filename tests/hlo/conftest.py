import pytest

import tb_tpu_profile
from tests.support.hlo import two_modules


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return two_modules().save(tmp_path_factory.mktemp("two"))


@pytest.fixture(scope="module")
def run(folder):
    return tb_tpu_profile.open_run(folder)
