"""The worker process: requests come on stdin, replies leave on stdout, and it ends with stdin."""

import contextlib
import dataclasses
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TYPE_CHECKING

from tb_tpu_profile.capture.signals import stop_signals
from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.text import say
from tb_tpu_profile.store.without_pandas import WithoutPandas
from tb_tpu_profile.web.messages import Abandon, Piece, Reply, Request, receive, send, text_reply
from tb_tpu_profile.web.settings import Settings

if TYPE_CHECKING:
    from tb_tpu_profile.web.routes.table import Router

# Most of them wait for a shared read, and must not keep out progress requests or other runs.
_THREADS = 64

_log = logging.getLogger("tb_tpu_profile")


class _Server:
    def __init__(self, settings: Settings, replies: IO[bytes]) -> None:
        self._settings = settings
        self._replies = replies
        self._sending = threading.Lock()
        self._starting = threading.Lock()
        self._router: Router | None = None
        self._files: dict[int, IO[bytes]] = {}
        self._abandoned: dict[int, threading.Event] = {}
        self.threads = ThreadPoolExecutor(_THREADS)

    def router(self) -> "Router":
        with self._starting:
            if self._router is None:
                from tb_tpu_profile.web.routes.table import Router

                self._router = Router(self._settings)
                threading.Thread(target=self._router.memory.watch, daemon=True).start()
            return self._router

    def take(self, number: int, request: Request | Piece | Abandon) -> None:
        if not isinstance(request, Abandon):
            self._abandoned[number] = threading.Event()
            self.threads.submit(self._serve, number, request)
        elif abandoned := self._abandoned.get(number):
            abandoned.set()

    def _serve(self, number: int, request: Request | Piece) -> None:
        with stopping.stopped_by(self._abandoned[number]):
            reply = self._read(request) if isinstance(request, Piece) else self._answer(request)
        del self._abandoned[number]
        if file := reply.file:
            reply = dataclasses.replace(reply, file=None, file_bytes=file.seek(0, os.SEEK_END))
            file.seek(0)
            self._files[number] = file
        with self._sending:
            send(self._replies, (number, reply))

    def recover_captures(self) -> None:
        """Those that were under way when an earlier worker was killed."""
        from tb_tpu_profile.capture.recovery import recover

        for logdir in self._settings.logdirs.values() if self._settings.capture_enabled else ():
            for path in recover(logdir):
                say(f"A capture was interrupted. What it had gathered is now in {path}")

    def _read(self, piece: Piece) -> Reply:
        with contextlib.suppress(OSError, KeyError):
            if piece.size:
                return Reply(self._files[piece.request_number].read(piece.size))
            self._files.pop(piece.request_number).close()
        return Reply()

    def _answer(self, request: Request) -> Reply:
        try:
            reply = self.router().answer(request)
        except stopping.Abandoned:
            reply = text_reply("The client closed its connection.", 499)
        except MemoryError:
            reply = text_reply("The machine ran out of memory for this request.", 503)
        except ImportError as error:
            _log.exception("%s failed", request.route)
            reply = text_reply(f"tb-tpu-profile is not installed whole: {error}", 500)
        except Exception as error:  # noqa: BLE001 - whatever it is, a request waits for a reply
            _log.exception("%s failed", request.route)
            cause = f"{type(error).__name__}: {error}"
            reply = text_reply(f"{cause}\nThis is a bug. TensorBoard's log has the traceback.", 500)
        return reply


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Moves them off stdin and stdout, where a library or a child process could disturb them."""
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2 if sys.stderr else nothing, 1)
    return requests, replies


def _save_captures() -> None:
    if jobs := sys.modules.get("tb_tpu_profile.capture.jobs"):  # absent if nobody has captured
        jobs.JOBS.wind_up()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for TensorBoard
    sys.meta_path.insert(0, WithoutPandas())
    requests, replies = _take_pipes()
    server = _Server(receive(requests), replies)
    threads = server.threads
    # While the browser loads the page. A failure here comes up again in the first request.
    started = threads.submit(lambda: server.router().warm_up())
    started.add_done_callback(lambda _: threads.submit(server.recover_captures))
    signals = stop_signals()
    try:
        for number in signals:
            signal.signal(number, signal.default_int_handler)
        while message := receive(requests):
            server.take(*message)
    finally:
        try:
            for number in signals:
                signal.signal(number, signal.SIG_IGN)
            _save_captures()
        finally:
            os._exit(0)  # without waiting for reads that nobody wants any more


if __name__ == "__main__":
    main()
