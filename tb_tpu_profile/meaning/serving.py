"""Whether a job's programs are a token server's, and which of them prefill and which decode.

A server runs one model, whose weights it never changes, on whole prompts and then on one token of
each sequence at a time. What cannot be shown to do that is judged by its steps.
"""

import enum
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.meaning.signatures import Signature, is_index, row_count, rows_of
from tb_tpu_profile.meaning.step_names import details_of, without_details
from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.hlo.shapes import Shape
from tb_tpu_profile.model.patterns import regex


class Role(enum.StrEnum):
    PREFILL = "prefill"
    DECODE = "decode"


_ENGINE_PASS = regex(r"(step|execute)\[[A-Z_]+\]")
# vLLM counts the requests of a pass, and their tokens: those still in their prompt, then the rest.
_VLLM_PASS = regex(r"execute_(?:\d+_)?context_(\d+)\(\D*(\d+).*_generation_(\d+)\(")
_SAYS = {
    Role.PREFILL: regex(r"prefill|prompt|\[(EXTEND|MIXED)", re.IGNORECASE),
    Role.DECODE: regex(r"decod(e(?!r)|ing)|generat|\[TARGET_VERIFY", re.IGNORECASE),
}
_TRAINS = regex(r"(?<![a-z])(train(?!ed)|grad|backward|optimi[sz]er)", re.IGNORECASE)
_SCORES = regex(r"(?<![a-z])(update|loss|fit|eval|valid|test|scor|accura)", re.IGNORECASE)

_MODEL_SHARE = 0.5  # of all programs' time
_LEAST_DECODES = 3
_MOST_SEQUENCES = 256  # a flat array of more tokens holds a prompt
_CACHE_OVER_INPUT = 8
_MOST_BATCHES = 3  # the arrays of examples that a step takes
# Without a cache to go by, a small batch among large ones could be a bucket of an evaluation.
_PROMPT_OVER_DECODE = 8
_MOST_SEQUENCES_WITHOUT_CACHE = 16
_MOST_SEQUENCES_IN_OP_TEXT = 128
_PREFILL_TIME_OVER_DECODE = 2
_LONG_STRETCH = 4


class Candidate(Struct, frozen=True):
    """One of the costliest programs. `index` is its number in the order of runs."""

    index: int
    name: str
    runs: int
    median_ps: float
    share: float
    signature: Signature | None


class ModelProgram(Struct, frozen=True):
    role: Role
    takes: Shape | None  # its tokens, or its batch of vectors
    tokens_in_a_row: int


class Hints(Struct, frozen=True):
    is_named: bool  # the host's spans speak of serving
    reads: int  # of results, by the host
    op_names: Callable[[int], str]  # those that a program ran, by its `index`


def trains(program: Candidate) -> bool:
    differentiates = program.signature is not None and program.signature.has_gradients
    return differentiates or _TRAINS.search(program.name) is not None


def may_hold_a_model(costliest: Sequence[Candidate]) -> bool:
    """An eager job has hundreds of programs, none with more than an op's two operands."""
    read = [program.signature for program in costliest]
    is_eager = all(
        each and each.is_whole and (each.arguments + each.constants).total() <= 2 for each in read
    )
    return not is_eager or 2 * sum(p.share for p in costliest if p.name == costliest[0].name) > 1


def said_role(name: str) -> Role | None:
    said = [role for role, words in _SAYS.items() if words.search(name)]
    return said[0] if len(said) == 1 else None


def annotated_pass(annotation: str) -> tuple[str, str | None]:
    """The sort of pass that an engine marked, and what it says of its size."""
    if found := _VLLM_PASS.match(annotation):
        prompts, tokens, decodes = map(int, found.groups())
        if not prompts:
            return "execute[DECODE]", f"bs={decodes}"
        sort = "MIXED" if decodes else "PREFILL"
        return f"execute[{sort}]", f"bs={prompts + decodes} toks={tokens}"
    return without_details(pa.array([annotation]))[0].as_py(), details_of(annotation)


def engine_passes(programs: Sequence[Candidate]) -> dict[int, ModelProgram]:
    """Where the engine itself says what each pass is."""
    said = ((p, said_role(p.name)) for p in programs if _ENGINE_PASS.fullmatch(p.name))
    return {p.index: ModelProgram(role, None, 1) for p, role in said if role}


def model_programs(
    programs: Sequence[Candidate], order: Ints, hints: Hints
) -> dict[int, ModelProgram]:
    """By `index`; empty for any other job. `order` has the index of each run, in turn."""
    if stated := engine_passes(programs):
        return stated
    members = _sharing_weights(programs)
    if sum(member.share for member in members) < _MODEL_SHARE:
        return {}
    model = _Model(members, order)
    decoding = model.decoding()
    named = hints.is_named or any(said_role(m.name) is Role.PREFILL for m in members)
    if not model.serves(decoding, named, hints):
        return {}
    return {
        member.index: ModelProgram(
            Role.DECODE if member in decoding else Role.PREFILL,
            model.takes[member.index],
            member.signature.tokens_in_a_row if member.signature and member in decoding else 1,
        )
        for member in members
    }


def _weights(program: Candidate) -> int:
    return program.signature.weights.total() if program.signature else 0


def _sharing_weights(programs: Sequence[Candidate]) -> list[Candidate]:
    """The programs that run the whole model. Sampling and the like run beside them."""
    costly = [program for program in programs if 10 * program.share >= programs[0].share]
    lead = max(costly, key=_weights)
    if lead.signature is None or not _weights(lead):
        # A large model's weights may all be hidden in a loop.
        said = ((p for p in programs if said_role(p.name) is role) for role in Role)
        names = {programs[0].name, *(first.name for own in said if (first := next(own, None)))}
        unread = (p for p in programs if not (p.signature and p.signature.is_whole))
        return [program for program in unread if program.name in names]
    weights = lead.signature.weights

    def shares_them(program: Candidate) -> bool:
        if program.signature is None:
            return program.name == lead.name
        return 2 * (program.signature.weights & weights).total() >= weights.total()

    return list(filter(shares_them, programs))


def _picks_tokens(program: Candidate, hints: Hints) -> bool:
    """XLA:CPU names a fusion after its ops. Choosing a token ends in an argmax, which reduces an
    iota. So does an accuracy, but there the gradient of an embedding or a label scatters."""
    ops = hints.op_names(program.index)
    return "iota_reduce" in ops and "scatter" not in ops and not _SCORES.search(program.name)


class _Model:
    def __init__(self, members: list[Candidate], order: Ints) -> None:
        self.members = members
        self.order = order[np.isin(order, [member.index for member in members])]
        self.takes = {member.index: self._input_of(member) for member in members}

    def _input_of(self, program: Candidate) -> Shape | None:
        """Its tokens or else the argument that the model's other programs lack."""
        if (own := program.signature) is None:
            return None
        others = [m.signature for m in self.members if m is not program and m.signature]
        differing = (
            shape
            for shape in own.arguments
            if shape.dims and any(shape not in other.arguments for other in others)
        )
        smallest = min(differing, key=lambda s: (not is_index(s), s.elements), default=None)
        # A lone integer may be a position, unless all else is a cache that the prefill makes.
        is_cache = smallest == max(own.state, key=lambda s: s.elements, default=None)
        is_token = own.tokens and (own.tokens.dims or not smallest or is_cache)
        return own.tokens if is_token else smallest

    def _size(self, program: Candidate) -> int | None:
        takes = self.takes[program.index]
        return None if takes is None else row_count(takes)

    def _length(self, program: Candidate) -> int | None:
        """The tokens of each sequence; None for a flat array, which could be one sequence."""
        takes = self.takes[program.index]
        if takes is None or (len(rows_of(takes)) < 2 and row_count(takes) > 1):
            return None
        return rows_of(takes)[-1] if rows_of(takes) else 1

    def _stretches(self, programs: Sequence[Candidate]) -> Ints:
        """How many times these ran in a row, each time."""
        inside = np.isin(self.order, [program.index for program in programs])
        edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
        return edges[1::2] - edges[::2]

    def decoding(self) -> list[Candidate]:
        """Those that would decode, were this a server."""
        said = {m.index: said_role(m.name) for m in self.members}
        if set(Role) <= set(said.values()):
            return [m for m in self.members if said[m.index] is Role.DECODE]
        if any(self._length(m) == 1 for m in self.members):
            longest = {m.index: self._length(m) or 0 for m in self.members}
            if all(longest.values()):
                return [m for m in self.members if longest[m.index] == 1]
        possible = [
            m
            for m in self.members
            if (self._length(m) or 1) == 1
            and (self._size(m) or 0) <= _MOST_SEQUENCES
            and said[m.index] is not Role.PREFILL
        ]
        if not possible:
            return []
        main = max(possible, key=lambda m: (m.runs, -m.median_ps))
        return [m for m in possible if m.name == main.name and self._decodes_like(m, main)]

    def _decodes_like(self, program: Candidate, main: Candidate) -> bool:
        """A decode repeats for as long as its batch lasts. A prompt is taken once."""
        size, usual = self._size(program), self._size(main)
        if size is None or usual is None:
            return program.median_ps < _PREFILL_TIME_OVER_DECODE * main.median_ps
        stretches = self._stretches([program])
        return size <= usual or bool(len(stretches) and stretches.mean() >= _LONG_STRETCH)

    def _has_cache(self, program: Candidate) -> bool:
        """It takes tokens alone, and hands on far more than their vectors."""
        own = program.signature
        if own is None or own.tokens is None:
            return False
        count, weights = own.tokens.elements, own.weights
        cached = sum(shape.elements for shape in own.state.elements())
        if weights.total() < 2 or cached < _CACHE_OVER_INPUT * count * min(own.widths):
            return False
        # Beside a batch of as many examples, the integers are labels.
        if any(shape.dims[0] == count for shape in weights):
            return weights.total() > _MOST_BATCHES and cached > max(s.elements for s in weights)
        return True

    def serves(self, decoding: list[Candidate], named: bool, hints: Hints) -> bool:
        prefilling = [member for member in self.members if member not in decoding]
        decodes, prefills = self._stretches(decoding), self._stretches(prefilling)
        if named and any(map(self._has_cache, self.members)):
            return True
        if decodes.sum() < _LEAST_DECODES:
            return False
        main = max(decoding, key=lambda member: member.runs)
        if self._has_cache(main):
            return True
        # With a program for each layer, prompts come as many in a row as there are layers.
        if not len(prefills) or decodes.mean() < 2 or np.gcd.reduce(prefills) > 1:
            return False
        largest = max(prefilling, key=lambda member: member.median_ps)
        size, prompt, own = self._size(main), self._size(largest), main.signature
        if own is None or size is None or prompt is None:
            is_forward = own is not None and own.has_scopes and 2 * hints.reads >= decodes.sum()
            slower = largest.median_ps >= _PREFILL_TIME_OVER_DECODE * main.median_ps
            both_said = {said_role(member.name) for member in (main, largest)} == set(Role)
            if slower and own is None and not named and hints.reads >= decodes.sum():
                named = bool(np.median(decodes) >= _LONG_STRETCH) and _picks_tokens(main, hints)
            return both_said or (slower and (named or is_forward))
        most = _MOST_SEQUENCES_WITHOUT_CACHE if own.is_whole else _MOST_SEQUENCES_IN_OP_TEXT
        is_small = size <= most or self._length(main) == 1 or (self._length(largest) or 0) > 1
        return named or (is_small and prompt >= _PROMPT_OVER_DECODE * size)
