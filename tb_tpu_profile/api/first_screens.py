"""Each view's answer without options, kept whole so that a reopened run shows it at once."""

from typing import Any

import msgspec

from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.store.profile import StoredProfile

_LARGEST_BYTES = 2 << 20


def _key(profile: StoredProfile, view: str) -> str:
    return profile.cache.key("first screen", view, profile.files, [h.name for h in profile.hosts])


def recall(profile: StoredProfile, view: str) -> dict[str, Any] | None:
    kept = profile.cache.get_bytes(_key(profile, view))
    return None if kept is None else msgspec.json.decode(kept)


def remember(profile: StoredProfile, view: str, result: dict[str, Any]) -> dict[str, Any]:
    """Returns it as `recall` would: as plain data, so that its tables are expanded only once."""
    text = to_json(result)
    final = profile.lasting and profile.read_so_far is None and not result.get("failed_checks")
    if final and len(text) <= _LARGEST_BYTES:
        profile.cache.put(_key(profile, view), text)
    return msgspec.json.decode(text)
