"""Finds a request's route, and turns its result or its failure into a reply."""

import contextlib
import importlib
import threading

from tb_tpu_profile.api.views import VIEWS
from tb_tpu_profile.model import limits, stopping
from tb_tpu_profile.model.errors import NotFoundError, ProfileError, UnavailableError, UsageError
from tb_tpu_profile.model.units import format_bytes
from tb_tpu_profile.store.library import Library
from tb_tpu_profile.web.memory import MemoryKeeper
from tb_tpu_profile.web.messages import Reply, Request, text_reply
from tb_tpu_profile.web.routes import api, capture, compare, sql, xprof
from tb_tpu_profile.web.routes.route import Call, Route, json_reply
from tb_tpu_profile.web.settings import Settings

ROUTES: dict[str, Route] = api.ROUTES | capture.ROUTES | compare.ROUTES | sql.ROUTES | xprof.ROUTES

_HEAVY_AT_ONCE = 2
_STATUS = ((UsageError, 400), (NotFoundError, 404), (UnavailableError, 404))


class Router:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._library = Library(settings.logdirs, scheduler=settings.dask_scheduler or None)
        self.memory = MemoryKeeper(self._library)
        self._heavy = threading.Semaphore(_HEAVY_AT_ONCE)

    def warm_up(self) -> None:
        importlib.import_module("numpy.ma")  # NumPy loads it in the middle of a first analysis
        for view in VIEWS.values():
            _ = view.module

    def answer(self, request: Request) -> Reply:
        route, rest = _find(request.route)
        if route is None:
            return text_reply("There is no such route.", 404)
        if request.method != route.method:
            return text_reply(f"This route takes {route.method} only.", 405)
        try:
            with contextlib.ExitStack() as stack:
                if route.heavy:
                    stack.enter_context(stopping.turn(self._heavy))
                uses = stack.enter_context(self.memory.request())
                call = Call(
                    self._settings, self._library, request.params, rest, request.from_beyond, uses
                )
                result = route.handler(call)
                stopping.check()
                reply = result if isinstance(result, Reply) else json_reply(result)
        except ProfileError as error:
            status = next((code for kind, code in _STATUS if isinstance(error, kind)), 500)
            return text_reply(str(error), status)
        if len(reply.body) > limits.REPLY_BYTES:
            return text_reply(
                f"The answer is {format_bytes(len(reply.body))}, over the limit of "
                f"{format_bytes(limits.REPLY_BYTES)}. Ask for less, or use the command line.",
                413,
            )
        return reply


def _find(path: str) -> tuple[Route | None, str]:
    for pattern, route in ROUTES.items():
        if pattern.endswith("/*") and path.startswith(pattern[:-1]):
            return route, path[len(pattern) - 1 :]
    return ROUTES.get(path), ""
