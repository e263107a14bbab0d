from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NO_TIME: int  # a `ts` or `dur` that is missing or is not a number

class Column:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Interner:
    data: Column
    offsets: Column  # int64

def value_end(text: bytes | memoryview, start: int) -> int | None:
    """Where the JSON value at `start` ends; None if the text ends first. Raises ValueError."""

class EventScanner:
    """Collects the elements of an array of events, one piece of text at a time.

    The values of `fields` (keys of an event) and `labels` (keys of its args) make up its kind.
    Strings and numbers are told apart by their text only, so pid 7 is pid "7".
    """

    # One entry per event.
    phase: Column  # uint8; 0 if missing
    time_us: Column  # int64
    time_ps: Column  # int32, to be added
    duration_ps: Column  # int64; saturates
    thread: Column  # int32, into `threads`
    kind: Column  # int32, into `kinds`
    offset: Column  # int64, in the file
    # One entry per integer argument. The key counts through `integers` and then id2, id and
    # bind_id, whose values are numbers in `strings`.
    number_event: Column  # int32
    number_key: Column  # uint8
    number_value: Column  # int64

    strings: Interner
    threads: Interner  # int32 pairs: pid and tid in `strings`, or -1
    kinds: Interner  # runs of int32 pairs: place among fields and labels, value in `strings`

    closed: bool  # the closing bracket was met
    lost: bool  # no event has been found since the latest damage
    damaged: int  # stretches of text that were skipped
    first_damage: int

    def __init__(
        self, fields: Sequence[str], labels: Sequence[str], integers: Sequence[str]
    ) -> None: ...
    def __len__(self) -> int: ...
    def scan(self, text: bytes | memoryview, start: int, file_offset: int, last: bool) -> int:
        """Returns where it stopped. Unless `last`, an event that is cut off is left for later."""

class ArgumentScanner:
    """Collects every argument of chosen events as text."""

    event: Column  # int64, counting the events scanned
    key: Column  # int32, into `keys`
    keys: Interner
    values: Column
    value_offsets: Column  # int64
    done: int  # events scanned

    def scan(self, text: bytes, starts: NDArray[np.int64]) -> None:
        """Stops before the first event that is cut off. Raises ValueError at other text."""

def match_ends(
    group: NDArray[np.int32], begins: NDArray[np.uint8], name: NDArray[np.int32]
) -> NDArray[np.int32]:
    """For begins and ends in order of time: the row that ends each begin, or -1.

    An end closes its group's innermost open begin of its name; of any name if its own is -1.
    """
