"""gRPC calls to one profiler server, under whichever service name it has."""

import re
import socket
import threading
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from tb_tpu_profile.capture import problems
from tb_tpu_profile.capture.addresses import Address
from tb_tpu_profile.capture.problems import CaptureError, Problem
from tb_tpu_profile.protos import message_class

CONNECT_TIMEOUT_S = 5.0

# Each service's name, then the name that it had up to TensorFlow 1.13.
_PROFILER = ("tensorflow.ProfilerService", "tensorflow.TPUProfiler")
_ANALYSIS = ("tensorflow.ProfileAnalysis", "tensorflow.TPUProfileAnalysis")
_METHODS = {
    "Profile": (_PROFILER, "ProfileResponse"),
    "Monitor": (_PROFILER, "MonitorResponse"),
    "Terminate": (_PROFILER[:1], "Empty"),
    "StartContinuousProfiling": (_PROFILER[:1], "Empty"),
    "GetSnapshot": (_PROFILER[:1], "ProfileResponse"),
    "StopContinuousProfiling": (_PROFILER[:1], "Empty"),
    "NewSession": (_ANALYSIS, "NewSessionResponse"),
}
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 2**31 - 1),
    # Workers are on a private network or behind a tunnel, where a web proxy cannot reach them.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel inherits an earlier one's back-off, and misses a job just started.
    ("grpc.use_local_subchannel_pool", 1),
)
_BUSY = re.compile(r"(profil\w+ session).*(active|running)", re.IGNORECASE)
_CANNOT_WRITE = re.compile(
    r"not a directory|file system|permission denied|no such file|no space left"
    r"|HTTP response code 40[13]",  # a bucket that the job's account may not write to
    re.IGNORECASE,
)


def message(name: str, **fields: Any) -> Any:
    return message_class("profiler_service", name)(**fields)


class UnimplementedError(CaptureError):
    """The server has no such method. Unless the caller knows better, that is a wrong port."""


class Client:
    """Every failure is raised as a CaptureError that holds one problem."""

    def __init__(self, address: Address) -> None:
        self.address = address
        # The scheme keeps gRPC from taking a host named `unix` for a kind of socket.
        self._channel = grpc.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)
        self._closed = False
        self._lock = threading.Lock()

    def close(self) -> None:
        """Also cancels the calls under way, which makes the server drop its recording."""
        with self._lock:
            self._closed = True
        self._channel.close()

    def connect(self, timeout_s: float = CONNECT_TIMEOUT_S) -> None:
        """Checks that a gRPC server answers, without touching its profiler."""
        try:
            self._send("/grpc.health.v1.Health/Check", b"", timeout_s)
        except grpc.RpcError as error:
            timed_out = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            if timed_out or error.code() == grpc.StatusCode.UNAVAILABLE:
                raise CaptureError(_why_no_answer(self.address, timed_out)) from None

    def call(self, method: str, request: Any, timeout_s: float) -> Any:
        services, reply_name = _METHODS[method]
        deadline = time.monotonic() + timeout_s
        for service in services:
            try:
                left_s = deadline - time.monotonic()
                data = self._send(f"/{service}/{method}", request.SerializeToString(), left_s)
                return message(reply_name).FromString(data)
            except DecodeError:
                problem = problems.server_error(self.address, "its reply could not be decoded.")
                raise CaptureError(problem) from None
            except grpc.RpcError as error:
                if failure := self._explain(error, timeout_s):
                    raise CaptureError(failure) from None
        raise UnimplementedError(problems.wrong_port(self.address))

    def _send(self, path: str, request: bytes, timeout_s: float) -> bytes:
        with self._lock:
            if self._closed:
                raise CaptureError(problems.CANCELLED)
            method: Any = self._channel.unary_unary(path)
            call = method.future(request, timeout=timeout_s)
        try:
            return call.result()
        except grpc.FutureCancelledError:
            raise CaptureError(problems.CANCELLED) from None

    def _explain(self, error: grpc.RpcError, timeout_s: float) -> Problem | None:
        """None if the method does not exist."""
        code, details = error.code(), (error.details() or "")[:500]
        status = grpc.StatusCode
        if self._closed:
            return problems.CANCELLED
        if code == status.DEADLINE_EXCEEDED:
            return problems.timed_out(self.address, timeout_s)
        if code == status.ALREADY_EXISTS or _BUSY.search(details):
            return problems.busy(self.address)
        if _CANNOT_WRITE.search(details):
            return problems.server_cannot_write(self.address, details)
        if code == status.UNIMPLEMENTED:
            return None
        if code == status.UNAVAILABLE and re.search("no trace event", details, re.IGNORECASE):
            return problems.idle(self.address)
        if code in (status.UNAVAILABLE, status.CANCELLED) or "Stream removed" in details:
            return problems.disconnected(self.address)
        if code == status.RESOURCE_EXHAUSTED and "larger than max" in details:
            return problems.too_large(self.address)
        return problems.server_error(self.address, details or code.name)


def _why_no_answer(address: Address, timed_out: bool) -> Problem:
    """gRPC gives one status for all of these, so a plain connection tells them apart."""
    try:
        socket.create_connection((address.host, address.port), timeout=2).close()
    except ConnectionRefusedError:
        return problems.refused(address)
    except (socket.gaierror, UnicodeError):
        return problems.no_route(address, "no host has that name")
    except TimeoutError:
        return problems.no_route(address, "the host does not respond")
    except OSError as error:
        if address.host == "localhost":  # the error is IPv6's, which was tried last
            return problems.refused(address)
        return problems.no_route(address, (error.strerror or str(error)).lower())
    return problems.silent(address) if timed_out else problems.wrong_port(address)
