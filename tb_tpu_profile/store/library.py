"""The runs that one TensorBoard serves."""

import threading
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tb_tpu_profile.model.errors import NotFoundError, ProfileError
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.store import discovery, doctor
from tb_tpu_profile.store.opening import OpenRun
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.store.run_files import RunFiles

_MOST_OPEN_RUNS = 16


class Library:
    """`logdirs` maps the prefix of run names, which may be empty, to a log directory.

    Only a name that a listing gave opens a run, so no request can reach any other path.
    """

    def __init__(self, logdirs: Mapping[str, str], scheduler: str | None = None) -> None:
        self.logdirs = dict(logdirs)
        self._scheduler = scheduler
        self.unlisted: list[str] = []  # why some log directories gave no runs at the last listing
        self._listed: dict[str, RunFiles] = {}
        self._open: dict[str, OpenRun] = {}
        self._lock = threading.Lock()

    def runs(self) -> list[RunFiles]:
        """Newest first. A log directory that does not exist yet has no runs."""
        runs: list[RunFiles] = []
        failures = []
        for prefix, logdir in self.logdirs.items():
            try:
                found = discovery.find_runs(logdir).runs
            except NotFoundError:
                continue
            except ProfileError as error:
                failures.append(error)
                continue
            runs += [_prefixed(prefix, run) for run in found] if prefix else found
        if failures and not runs:
            raise failures[0]
        self.unlisted = [f"Some runs are not listed: {failure}" for failure in failures]
        runs.sort(key=lambda run: (run.recorded, run.name), reverse=True)
        self._listed = {run.name: run for run in runs}
        return runs

    def open(self, name: str) -> StoredProfile:
        if name not in self._listed:
            self.runs()
        files = self._listed.get(name)
        if files is None:
            raise NotFoundError(f"There is no run called {name!r}.")
        with self._lock:
            run = self._open.pop(name, None)
            if run is None or run.latest.path != files.path:
                run = OpenRun(files, self._scheduler)
            self._open[name] = run
            if len(self._open) > _MOST_OPEN_RUNS:
                del self._open[next(iter(self._open))]
        return run.current()

    def opened(self) -> list[StoredProfile]:
        """The one used longest ago first."""
        with self._lock:
            return [run.latest for run in self._open.values()]

    def progress(self, name: str) -> dict[str, str | int] | None:
        run = self._open.get(name)
        return run.latest.progress.current() if run else None

    def diagnosis(self) -> dict[str, Any]:
        return doctor.diagnose(list(self.logdirs.values()))


def _prefixed(prefix: str, run: RunFiles) -> RunFiles:
    return replace(run, name=f"{encodable(prefix)}/{run.name}")
