"""Each view's answer without options, kept whole so that a reopened run shows it at once."""

from typing import Any

import msgspec
import pyarrow as pa

from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.store.profile import StoredProfile

_LARGEST_BYTES = 2 << 20


def _key(profile: StoredProfile, view: str) -> str:
    return profile.cache.key("first screen", view, profile.files, [h.name for h in profile.hosts])


def recall(profile: StoredProfile, view: str) -> dict[str, Any] | None:
    kept = profile.cache.get(_key(profile, view))
    return None if kept is None else msgspec.json.decode(kept.tables["answer"]["json"][0].as_py())


def remember(profile: StoredProfile, view: str, result: dict[str, Any]) -> None:
    if not profile.lasting or profile.read_so_far is not None or result.get("failed_checks"):
        return
    if len(text := to_json(result)) <= _LARGEST_BYTES:
        profile.cache.put(_key(profile, view), Contents({"answer": pa.table({"json": [text]})}))
