import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.buckets import SCHEMES, serve_buckets

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_configure(config):
    # Set before any fixture, so that no test or subprocess touches the user's own cache.
    cache = os.environ["TB_TPU_PROFILE_CACHE"] = tempfile.mkdtemp(prefix="tb-tpu-profile-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    # A background job inherits an ignored Ctrl-C, and would pass that on to what the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # With a platform named, JAX does not look for a cloud metadata server.
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["NO_GCE_CHECK"] = "true"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin in every new process
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"


def pytest_collection_finish():
    gc.freeze()  # or every collection, of which unloading a run asks for one, searches all modules


@pytest.fixture(scope="module", params=SCHEMES)
def service(request):
    with serve_buckets(request.param) as started:
        yield started


@pytest.fixture
def bucket(service):
    return service.new_bucket()
