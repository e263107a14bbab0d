def reuse_freed_memory() -> None:
    """With glibc, all threads then share one heap, which keeps what is freed, for good.

    Otherwise each large temporary array is paid for anew, with a page fault for every 4 KiB.
    The heap is in huge pages, where the kernel gives them on request, and so are Python's
    small objects.
    """

def return_freed_memory() -> None:
    """Gives the system the pages that glibc keeps for later. Elsewhere it does nothing."""

def load_library(path: bytes) -> None:
    """With glibc, loads it without the GIL, which an import would hold. A failure is ignored."""
