"""Finding the hosts in a file that holds several, as one made with `cat` does."""

import contextlib
from collections import Counter

import msgspec

from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.store import archives, filesystems
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import HostFiles
from tb_tpu_profile.store.sources import Sources

_Inside = list[tuple[str, int, int]]  # each host's name, start and size


def _key(hosts: tuple[HostFiles, ...], cache: Cache, may_copy: bool) -> str:
    return cache.key("hosts", hosts, may_copy)


def is_new(hosts: tuple[HostFiles, ...], cache: Cache) -> bool:
    """Whether these few hosts are opened for the first time."""
    return cache.get(_key(hosts, cache, may_copy=True)) is None


def split_hosts(
    hosts: tuple[HostFiles, ...], cache: Cache, progress: Progress, may_copy: bool
) -> list[HostFiles]:
    """`may_copy` allows downloading and unpacking, which a few hosts will need here anyway."""

    def look(host: HostFiles) -> _Inside | None:
        file = host.files[0]
        is_plain = not file.name.endswith((".gz", ".xz")) and not archives.SUFFIX.search(file.path)
        is_cheap = is_plain and not filesystems.is_remote(file.path)
        if not (may_copy or is_cheap) or not hasattr(file.format.reader, "hosts_in"):
            return []
        with contextlib.suppress(ProfileError, OSError):  # reading it will say why
            return file.format.reader.hosts_in(Sources(cache, progress).open(file))
        return None

    key = _key(hosts, cache, may_copy)
    if kept := cache.get(key):
        found: list[_Inside | None] = msgspec.json.decode(kept)
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(hosts) or 1) as pool:
            found = list((pool.map if may_copy and hosts[1:] else map)(look, hosts))
        if None not in found:
            cache.put(key, msgspec.json.encode(found))
    whole = [host for host, inside in zip(hosts, found, strict=True) if not inside]
    taken, split = Counter(host.name for host in whole), []
    for host, inside in zip(hosts, found, strict=True):
        split += [] if inside else [host]
        for stated, start, size in inside or ():
            name = stated.replace(":", "_") or host.name
            taken[name] += 1
            file = host.files[0]._replace(span=(start, size))
            split.append(HostFiles(f"{name} ({taken[name]})" if taken[name] > 1 else name, (file,)))
    return split
