"""Tells the tab's own requests, and scripts', from those that another site's page makes."""

import re
from urllib.parse import urlsplit

from werkzeug.datastructures import Headers

_FORWARDED_HOST = re.compile(r'\bhost="?([^";,\s]+)', re.IGNORECASE)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_foreign(method: str, headers: Headers) -> bool:
    origin, site = headers.get("Origin"), headers.get("Sec-Fetch-Site")
    if method != "POST" and origin is None:
        return False  # a link or an image, whose content the other page cannot read
    # The browser's own verdict, which pages cannot forge and which holds behind any proxy.
    if site is not None:
        return site not in ("same-origin", "none")
    # Browsers leave that out on plain HTTP to another machine. Scripts send neither header.
    return origin is not None and not _names_this_server(origin, headers)


def _names_this_server(origin: str, headers: Headers) -> bool:
    try:
        page = urlsplit(origin.lower())
    except ValueError:
        return False
    # A page cannot add these headers without a preflight, which is never granted.
    hosts = [
        headers.get("Host", ""),
        *headers.get("X-Forwarded-Host", "").split(","),
        *_FORWARDED_HOST.findall(headers.get("Forwarded", "")),
    ]
    port = _DEFAULT_PORTS.get(page.scheme)
    return port is not None and page.netloc.removesuffix(port) in {
        host.strip().lower().removesuffix(port) for host in hosts if host
    }
