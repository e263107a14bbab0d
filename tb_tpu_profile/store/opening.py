"""Opening a run, and keeping it true to files that change."""

import os
import threading
import time

from tb_tpu_profile.store import discovery, filesystems
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.store.run_files import RunFiles

# Checking a local run costs microseconds a file and is done for every question. Listing a bucket
# costs a request, which a timeline cannot afford on each pan.
_REMOTE_CHECK_SECONDS = 2.0


class OpenRun:
    def __init__(
        self, files: RunFiles, scheduler: str | None = None, checked: bool = False
    ) -> None:
        self.latest = StoredProfile(files, scheduler=scheduler)
        self._checked_at = time.monotonic() if checked else None
        self._lock = threading.Lock()

    def current(self) -> StoredProfile:
        """The profile of the files as they are now."""
        with self._lock:
            old = self.latest
            files = old.files
            age = float("inf") if self._checked_at is None else time.monotonic() - self._checked_at
            if not filesystems.is_remote(files.path) or age > _REMOTE_CHECK_SECONDS:
                files = discovery.refresh(files)
                self._checked_at = time.monotonic()
            if files != old.files or not old.lasting:
                self.latest = StoredProfile(files, old, old.scheduler)
            return self.latest


def open_profile(path: str | os.PathLike[str]) -> StoredProfile:
    return StoredProfile(discovery.find_run(os.fspath(path)))
