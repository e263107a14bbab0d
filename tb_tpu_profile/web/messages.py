"""What passes between TensorBoard's process and the worker. It imports nothing heavy."""

import pickle
from dataclasses import dataclass
from typing import IO, Any

JSON = "application/json"
TEXT = "text/plain"
CSV = "text/csv"


@dataclass(frozen=True)
class Request:
    method: str
    route: str  # below the plugin's prefix: "runs", "api/view/ops"
    params: dict[str, str]  # the query, and a form's fields


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    content_type: str = JSON
    status: int = 200
    download_as: str | None = None
    # A temporary file to send instead of `body`, at any size. The plugin deletes it.
    file: str | None = None


def text_reply(text: str, status: int = 200) -> Reply:
    return Reply(text.encode(errors="replace"), TEXT, status)


def send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """The next message, or None once the other process is gone. Only we hold these pipes."""
    try:
        return pickle.load(pipe)
    except (EOFError, OSError, pickle.UnpicklingError):
        return None
