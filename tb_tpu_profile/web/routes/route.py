"""What a module of routes needs: `ROUTES = {"api/x": Route(handler), ...}`."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Literal

from tb_tpu_profile.api.answers import select_hosts
from tb_tpu_profile.api.given import with_facts
from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.model.errors import ProfileError, UsageError
from tb_tpu_profile.store.library import Library
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.web.messages import CSV, Reply
from tb_tpu_profile.web.settings import Settings


@dataclass(frozen=True)
class Call:
    settings: Settings
    library: Library
    params: dict[str, str]
    rest: str = ""  # of the path, below a route that ends in "/*"
    from_beyond: bool = False
    # Told of each run that the request opens. It may wait until there is memory for it.
    uses: Callable[[StoredProfile], object] = id

    def required(self, name: str) -> str:
        if not self.params.get(name):
            raise UsageError(f"The parameter `{name}` is missing.")
        return self.params[name]

    def profile(self, parameter: str = "run") -> StoredProfile:
        """A name is looked up among the runs found, and never used as a path."""
        if any(name.replace("-", "_") == "source_root" for name in self.params):
            raise UsageError("Only TensorBoard's flag --tpu_profile_source_root names the source.")
        facts = {**self.params, "source_root": self.settings.source_root}
        self.uses(profile := self.library.open(self.required(parameter)))
        return with_facts(profile, facts)

    def selected_hosts(self) -> StoredProfile:
        return select_hosts(self.profile(), self.params.get("hosts"))

    def options(self, *apart_from: str) -> dict[str, str]:
        return {key: value for key, value in self.params.items() if key not in apart_from}


@dataclass(frozen=True)
class Route:
    """`handler` returns a Reply, or data to send as JSON. A ProfileError becomes a plain-text
    reply: 400 for UsageError, 404 for NotFoundError and UnavailableError, else 500."""

    handler: Callable[[Call], object]
    method: Literal["GET", "POST"] = "GET"
    heavy: bool = False  # its reply may be as large as the run, so few are made at once


def file_reply(write: Callable[[IO[bytes]], object], content_type: str, name: str | None) -> Reply:
    """A download of any size."""
    try:
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile())
            write(file)
            file.flush()
            on_failure.pop_all()
    except OSError as error:
        raise ProfileError(f"The export could not be written: {error.strerror}.") from error
    return Reply(content_type=content_type, download_as=name, file=file)


def csv_reply(parts: Iterable[memoryview], name: str) -> Reply:
    """A short one is sent at once, and compressed. A long one is never held whole."""
    first = list(itertools.islice(rest := iter(parts), 3))
    if len(first) < 3:
        return Reply(b"".join(first), CSV, download_as=name)
    return file_reply(lambda file: file.writelines(itertools.chain(first, rest)), CSV, name)


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(to_json(value), status=status)
