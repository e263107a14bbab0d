"""Writing a file so that it is either whole or not there."""

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.store import filesystems

STDOUT = "-"


@contextlib.contextmanager
def saving(path: str) -> Iterator[IO[bytes]]:
    """`path` may be local, in a bucket, a pipe or `-`. A failure leaves an old file as it was."""
    if path == STDOUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    place = filesystems.normalise(path)
    try:
        if filesystems.is_remote(place):
            yield from _uploading(place)
        elif os.path.exists(place) and not os.path.isfile(place):
            with open(place, "wb") as file:  # a device or a pipe cannot be replaced
                yield file
        else:
            yield from _replacing(os.path.realpath(place))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ProfileError(f"{path} could not be written: {error.strerror or error}.") from error


def _replacing(path: str) -> Iterator[IO[bytes]]:
    # Not `tempfile`, whose files only their owner can read.
    temporary = os.path.join(os.path.dirname(path), f".export-{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            yield file
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _uploading(url: str) -> Iterator[IO[bytes]]:
    filesystem, path = filesystems.resolve(url)
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, "export")
        with open(local, "wb") as file:
            yield file
        try:
            with filesystems.translated_errors(url):
                filesystem.put_file(local, path)
        except ProfileError as error:
            raise OSError(str(error.__cause__ or error)) from error
