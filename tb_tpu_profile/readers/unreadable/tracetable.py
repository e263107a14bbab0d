"""The store behind a TPU Node's streaming trace viewer."""

from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.source import Source


def looks_like(head: bytes) -> bool:
    """Nothing is known to mark its start, so only its name tells."""
    return False


def read(source: Source) -> Contents:
    message = (
        "A .tracetable could only be opened by the TPU Node that wrote it, and its layout was "
        "never published. The same capture also saved its events as a .trace or .trace.json.gz "
        "file; put that file in this folder to see the timeline."
    )
    return Contents(notices=[Notice("tracetable", message)])
