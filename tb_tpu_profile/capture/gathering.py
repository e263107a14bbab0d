"""Gathering the workers' profiles into one run, whichever side writes the files."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tb_tpu_profile.capture import problems, replies, tf1
from tb_tpu_profile.capture.client import CONNECT_TIMEOUT_S, UnimplementedError, message
from tb_tpu_profile.capture.destination import Destination
from tb_tpu_profile.capture.problems import CaptureError, Problem
from tb_tpu_profile.capture.quality import Doubt, inspect_run
from tb_tpu_profile.capture.settings import Settings
from tb_tpu_profile.capture.workers import Worker, in_state, problems_of

# Where a server is told to write when it cannot write to the log directory.
SERVER_SCRATCH = "/tmp"


@dataclass(frozen=True)
class Result:
    path: str
    hosts: list[str]
    failed: list[str]
    problems: list[Problem]
    doubts: list[Doubt]

    @property
    def warnings(self) -> list[Problem]:
        return [*self.problems, *(doubt.problem for doubt in self.doubts)]

    def to_plain(self) -> dict[str, Any]:
        return {"path": self.path, "hosts": self.hosts, "failed": self.failed}


class Gathering:
    """`root` and `session` say where a server that saves its own profile must put it."""

    def __init__(self, destination: Destination, workers: Sequence[Worker]) -> None:
        self.destination = destination
        self.root = destination.root
        self.session = destination.session
        self._workers = workers
        self._graph: tuple[bytes, bytes] | None = None

    def use_server_scratch(self) -> None:
        self.root, self.session = SERVER_SCRATCH, f"tb-tpu-profile-{secrets.token_hex(6)}"

    def take(self, worker: Worker, reply: Any) -> None:
        worker.state = "saving"
        if reply.empty_trace:
            # A server that saves its own profile does so even when that is empty.
            self.destination.remove(self._file_name(worker))
            self._take_from_scratch(worker)
            raise CaptureError(problems.idle(worker.address))
        if replies.has_data(reply):
            alone = len(self._workers) == 1
            worker.size_bytes, worker.warnings = replies.save_reply(
                reply, worker.address, self.destination, alone=alone
            )
            if reply.computation_graph and self._graph is None:
                self._graph = reply.computation_graph[0], reply.hlo_metadata
        elif data := self._take_from_scratch(worker):
            self.destination.write(self._file_name(worker), data)
        elif not self.wrote(worker, self.destination.files()):
            raise CaptureError(self._why_missing(worker))
        worker.state = "saved"

    def wrote(self, worker: Worker, files: Sequence[str]) -> bool:
        address = worker.address
        if len(self._workers) == 1:
            return bool(files)
        prefixes = (f"{address.label}.", f"{address}.", f"{address.host}.")
        return any(name.startswith(prefixes) for name in files)

    def finish(self, settings: Settings, recorded_ms: int) -> Result:
        saved = in_state(self._workers, "saved")
        if not saved:
            self.destination.discard()
            raise CaptureError(*problems_of(self._workers))
        path = self.destination.publish()
        warnings = [*problems_of(self._workers), *(w for worker in saved for w in worker.warnings)]
        if self._graph:
            name, data = tf1.graph_event_file(*self._graph, self.destination.name)
            try:
                self.destination.write_beside(name, data)
            except OSError as error:
                warnings.append(Problem("save-failed", f"The graph could not be saved: {error}."))
        hosts, doubts = inspect_run(path, settings, recorded_ms)
        failed = [str(worker.address) for worker in in_state(self._workers, "failed")]
        return Result(path, hosts or [w.address.label for w in saved], failed, warnings, doubts)

    def _file_name(self, worker: Worker) -> str:
        return f"{worker.address.label}.xplane.pb"

    def _take_from_scratch(self, worker: Worker) -> bytes | None:
        """The server's scratch folder is ours too, if it runs on this machine."""
        if self.root != SERVER_SCRATCH:
            return None
        path = Path(self.root, self.session, self._file_name(worker))
        try:
            data = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()
        return data

    def _why_missing(self, worker: Worker) -> Problem:
        """An empty reply is success from a server that saves its own profile, but is an idle job
        from TensorFlow 1. Only the first has Terminate, which ignores a session it does not know.
        """
        there = f"{self.root}/{self.session}"
        request = message("TerminateRequest", session_id=f"probe-{secrets.token_hex(6)}")
        try:
            worker.client.call("Terminate", request, CONNECT_TIMEOUT_S)
        except UnimplementedError:
            return problems.idle_or_on_server_disk(worker.address, there)
        except CaptureError:
            pass
        here = self.destination.path if self.destination.is_local else self.destination.name
        return problems.on_server_disk(worker.address, there, self._file_name(worker), here)
