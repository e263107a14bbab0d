"""An xplane saved as Riegeli records, as the newest XLA can write it."""

from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.source import Source

_SIGNATURE = bytes.fromhex("83af70d10d884a3f")


def looks_like(head: bytes) -> bool:
    return head.startswith(_SIGNATURE)


def read(source: Source) -> Contents:
    message = (
        "This xplane is stored as Riegeli records, which cannot be read here. The .xplane.pb or "
        ".trace.json.gz of the same host is read instead, if there is one. Otherwise capture "
        "again with `tb-tpu-profile capture`, which saves an .xplane.pb."
    )
    return Contents(notices=[Notice("riegeli", message)])
