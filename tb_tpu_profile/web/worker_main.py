"""The worker process: requests come on stdin, replies leave on stdout, and it ends with stdin."""

import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TYPE_CHECKING

from tb_tpu_profile.web.messages import Request, receive, send, text_reply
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

    def router(self) -> "Router":
        with self._starting:
            if self._router is None:
                from tb_tpu_profile.web.routes.table import Router

                self._router = Router(self._settings)
            return self._router

    def serve(self, number: int, request: Request) -> None:
        try:
            reply = self.router().answer(request)
        except MemoryError:
            reply = text_reply("The machine ran out of memory for this request.", 503)
        except ImportError as error:
            _log.exception("%s failed", request.route)
            reply = text_reply(f"tb-tpu-profile is not installed whole: {error}", 500)
        except Exception as error:  # noqa: BLE001 - whatever it is, a request waits for a reply
            _log.exception("%s failed", request.route)
            cause = f"{type(error).__name__}: {error}"
            reply = text_reply(f"{cause}\nThis is a bug. TensorBoard's log has the traceback.", 500)
        with self._sending:
            send(self._replies, (number, reply))


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Moves them off stdin and stdout, where a library or a child process could disturb them."""
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2 if sys.stderr else nothing, 1)
    return requests, replies


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for TensorBoard
    requests, replies = _take_pipes()
    server = _Server(receive(requests), replies)
    threads = ThreadPoolExecutor(_THREADS)
    # While the browser loads the page. A failure here comes up again in the first request.
    threads.submit(lambda: server.router().warm_up())
    while message := receive(requests):
        threads.submit(server.serve, *message)
    os._exit(0)  # without waiting for reads that nobody wants any more


if __name__ == "__main__":
    main()
