"""One memory space of one module, as the compiler planned it."""

from dataclasses import dataclass, field

from tb_tpu_profile.model.hlo.shapes import Shape

TEMPORARY = "Temporary"


@dataclass(slots=True)
class Buffer:
    id: int | None  # None where an old summary merged several small buffers
    name: str  # of the instruction that defines it
    size_bytes: int
    unpadded_bytes: int
    group: str  # "Parameter", "Output", "Constant" or "Temporary"
    shape: Shape | None = None
    shape_index: tuple[int, ...] = ()  # its place in the instruction's tuple
    opcode: str | None = None
    scope: str | None = None
    source: str | None = None
    # The heap events that allocate and free it; None if it lives as long as the program.
    span: tuple[int, int] | None = None

    @property
    def padding_bytes(self) -> int:
        return max(self.size_bytes - self.unpadded_bytes, 0)


@dataclass
class Heap:
    """Positions count heap events. Entry i of the sizes is before event i, so there is one more."""

    peak_bytes: int
    unpadded_peak_bytes: int  # only temporaries lose their padding, here and in `unpadded_sizes`
    peak_position: int  # the event that reaches the peak
    sizes: list[int]
    unpadded_sizes: list[int]
    instruction_names: list[str]  # by event; empty if unknown
    at_peak: list[Buffer]
    spans: dict[int, tuple[int, int]]  # by id, of each temporary that added to the heap
    # Sums of allocations. None is unknown.
    parameter_bytes: int | None = None
    output_bytes: int | None = None
    non_reusable_bytes: int | None = None
    lifelong_bytes: int | None = None  # parameters, outputs and constants
    allocated_bytes: int | None = None  # those and the temporaries' arenas, gaps included
    caveats: list[str] = field(default_factory=list)
