import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tb_tpu_profile import protos


def test_threads_that_load_a_schema_at_once_get_classes_that_fit_together(monkeypatch):
    load = protos._pool.__wrapped__

    def slowly(schema):
        time.sleep(0.05)
        return load(schema)

    monkeypatch.setattr(protos, "_pool", functools.cache(slowly))
    together = threading.Barrier(2)

    def first_use(name):
        together.wait()
        return protos.message_class.__wrapped__("profiler_service", name)

    with ThreadPoolExecutor(2) as threads:
        request, options = threads.map(first_use, ["ProfileRequest", "ProfileOptions"])
    assert request(opts=options(duration_ms=5)).opts.duration_ms == 5
