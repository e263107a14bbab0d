"""The addresses of profiler servers, as users write them."""

import fnmatch
import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tb_tpu_profile.capture.settings import MAX_WORKERS
from tb_tpu_profile.model.errors import UsageError

TPU_PROFILER_PORT = 8466
TPU_TENSORFLOW_PORT = 8470

_NAME = r"\w[\w.-]{0,199}"
_ADDRESS = re.compile(
    rf"(?:\[(?P<ipv6>[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+)\]|(?P<name>{_NAME}))"
    r"(?::(?P<port>\d{1,5})(?:-(?P<last_port>\d{1,5}))?)?",
    re.ASCII,
)
_RANGE = re.compile(r"\[([0-9]{1,9})-([0-9]{1,9})\]")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    port_given: bool = field(default=True, compare=False)
    name: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def label(self) -> str:
        """Names the worker's files, and so its host in the run."""
        return self.name or f"{self.host.replace(':', '_')}_{self.port}"


def parse_addresses(
    addresses: str | Iterable[str], default_port: int = TPU_PROFILER_PORT
) -> list[Address]:
    """Reads `a:1,b:2`, `[::1]:9999`, `worker-[0-3]:8466` and `localhost:9012-9015`."""
    text = addresses if isinstance(addresses, str) else ",".join(map(str, addresses))
    found: list[Address] = []
    for item in text.replace(",", " ").split():
        for expanded in _expand(item.removeprefix("grpc://").rstrip("/")):
            found += _parse(expanded, default_port)
            if len(found) > MAX_WORKERS:
                raise UsageError(f"One capture can have at most {MAX_WORKERS:,} workers.")
    if not found:
        raise UsageError("Give the address of a profiler server, such as localhost:9999.")
    return list(dict.fromkeys(found))


def with_names(addresses: Sequence[Address], names: str) -> list[Address]:
    """`names` is a comma-separated host name for each address, or empty."""
    chosen = [name.strip() for name in names.split(",")] if names else []
    if not chosen:
        return list(addresses)
    plain = all(re.fullmatch(_NAME, name, re.ASCII) for name in chosen)
    if not plain or not len(set(chosen)) == len(chosen) == len(addresses):
        raise UsageError(f"Give {len(addresses)} different plain host names, not {names!r}.")
    return [replace(address, name=name) for address, name in zip(addresses, chosen, strict=True)]


def _expand(item: str) -> Iterator[str]:
    match = _RANGE.search(item)
    if match is None or len(item) > 255:
        yield item
        return
    if int(match[1]) > int(match[2]):
        raise UsageError(f"The range {match[0]} in {item!r} runs backwards.")
    for number in range(int(match[1]), int(match[2]) + 1):
        digits = str(number).zfill(len(match[1]))
        yield from _expand(item[: match.start()] + digits + item[match.end() :])


def _parse(item: str, default_port: int) -> list[Address]:
    match = _ADDRESS.fullmatch(item)
    if match is None or (match["ipv6"] and _ip(match["ipv6"]) is None):
        raise UsageError(
            f"{item!r} is not an address. Write host:port, such as localhost:9999 or [::1]:9999."
        )
    if match["name"] and match["name"].isdigit() and not match["port"]:
        raise UsageError(f"{item!r} looks like a port. Write localhost:{item}.")
    first = int(match["port"] or default_port)
    last = int(match["last_port"] or first)
    if not 1 <= first <= last <= 65_535:
        raise UsageError(f"The port in {item!r} must be from 1 to 65535, and a range must ascend.")
    host = match["ipv6"] or match["name"]
    return [Address(host, port, bool(match["port"])) for port in range(first, last + 1)]


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_allowed(address: Address, patterns: Sequence[str]) -> bool:
    """A pattern is a host, a glob or a network (`10.0.0.0/8`), with or without `:port`."""
    return any(_matches(address, pattern.strip().lower()) for pattern in patterns)


def _matches(address: Address, pattern: str) -> bool:
    split = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9*]+)", pattern)
    host, port = (split[1] or split[2], split[3]) if split else (pattern.strip("[]"), "*")
    if not fnmatch.fnmatchcase(str(address.port), port):
        return False
    ip = _ip(address.host)
    try:
        network = ipaddress.ip_network(host, strict=False)
    except ValueError:
        # 10.0.0.* is meant for numbers, and must not let 10.0.0.example.com through.
        if ip is None and re.fullmatch(r"[0-9][0-9.*?]*", host):
            return False
        return fnmatch.fnmatchcase(address.host.lower(), host)
    return ip is not None and ip in network
