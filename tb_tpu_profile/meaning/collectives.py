"""What a collective is, and of which kind."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.text_columns import Texts, matches, on_distinct, remembering_few
from tb_tpu_profile.model.columns import Mask
from tb_tpu_profile.model.hlo.shapes import Shape, operand_shapes, result_shape

UNKNOWN_KIND = "collective"
BETWEEN_SLICES = "between slices"
GATHER, REDUCE, SCATTER = "all-gather", "all-reduce", "reduce-scatter"
SHUFFLE, PERMUTE, SEND_RECV = "all-to-all", "collective-permute", "send-recv"
_KINDS = {
    "reduce-scatter": r"reduce[-_]?scatter|psum_scatter",
    "all-reduce": r"all[-_]?reduce|cross-replica-sum|\bp(sum|mean|max|min)(\b|_)",
    "all-gather": r"all[-_]?gather",
    "all-to-all": r"all[-_]?(to|2)[-_]?all|(deep_ep|\bep)::",
    "collective-permute": r"collective[-_]permute|ppermute",
    "broadcast": r"collective-broadcast|ccl.*broadcast|(gloo|c10d):+broadcast",
    "barrier": r"(ccl|gloo|c10d):+barrier",
    "send-recv": r"send_?recv|(^|:)(send|recv)",
}

# An HLO opcode or category, or the name that XLA or JAX gives such an instruction. The name ends
# there: `all_gather_matmul_kernel` is a kernel of the user's.
HLO = (
    r"^%?(ragged[-_])?(all[-_](reduce(-scatter)?|gather|to[-_]all)|reduce[-_]scatter"
    r"|collective[-_](permute|broadcast)|async-collective|cross-replica-sum|megacore fusion"
    r"|p(sum(_scatter|_invariant)?|mean|max|min|permute)|send|recv)($|[-. ]|_\d)"
)
# NCCL and RCCL, the expert-parallel kernels of DeepEP, and the all-reduces of inference servers.
# DeepEP's layout kernels only count tokens.
KERNEL = (
    r"(?i:^(void )?(\w+::)?[nrm]s?ccl)"
    r"|(^|[ :])(deep_ep|dpsk::ep)::(\w+::)*"
    r"(cached_)?(notify_)?(dispatch|combine|barrier)(_ll)?[<(]"
    r"|^_ZN(7deep_ep|4dpsk2ep).*\d(cached_)?(notify_)?(dispatch|combine)(_ll)?[IE]"
    r"|cross_device_reduce_\dstage"
)


@on_distinct
@remembering_few
def kinds_of(names: pa.Array) -> pa.Array:
    """The kind that each name of a collective tells, or null."""
    cases = (pc.match_substring_regex(names, f"(?i){p}") for p in _KINDS.values())
    return pc.case_when(pc.make_struct(*cases), *_KINDS)


def kind_of(name: str) -> str:
    return kinds_of(pa.array([name]))[0].as_py() or UNKNOWN_KIND


def sent_share(kind: str | None, size: int | None) -> float | None:
    """What one device sends, over the larger of its operands and results."""
    if kind not in (GATHER, REDUCE, SCATTER, SHUFFLE):
        return None if kind in (None, UNKNOWN_KIND) else 1
    return (size - 1) / size * (2 if kind == REDUCE else 1) if size else None


_PRIMITIVES = (
    r"(p(sum(_scatter|_invariant|2)?|max|min|permute|broadcast|send|recv)|(ragged_)?all_to_all"
    r"|all_gather(_invariant|_reduced)?|(unreduced_)?(reduce_scatter|psum))"
)


def are_written(scopes: Texts, names: Texts) -> Mask:
    """By the user, as in a `shard_map`. One that the partitioner inserts borrows an op's name."""
    by_scope = matches(scopes, rf"(^|[/:;(]){_PRIMITIVES}(\[.*\])?($|[;:)])")
    return by_scope | matches(names, rf"^{_PRIMITIVES}($|\.)")


def may_be_written(scopes: Texts) -> bool:
    """Whether JAX made a program of which some part is written for one device."""
    is_jax = matches(scopes, r"^p?jit\(").any()
    return not is_jax or bool(matches(scopes, r"shard_map|shmap|[pxs]map\b").any())


def is_marked_inserted(frontend_attributes: Mapping[str, str]) -> bool:
    return frontend_attributes.get("is_spmd_generated") == "true"


def chain_of(frontend_attributes: Mapping[str, str]) -> str | None:
    """What the pieces of one collective share, where a TPU spreads it over several fusions."""
    return frontend_attributes.get("chain_id")


def done_of_fused_start(name: str) -> str | None:
    return name.replace("-start", "-done") if name.startswith("async-collective-start") else None


def scatters_its_sum(computation: str) -> bool:
    """A TPU's fusion of an all-reduce and a slice, which runs as a reduce-scatter."""
    return computation.startswith("all-reduce-scatter")


def name_experts(texts: Texts) -> Mask:
    """Marks the axes, scopes or paths that speak of a mixture of experts."""
    return matches(texts, r"(?i)expert|moe|^ep$")


def names_the_batch(axes: str | None) -> bool:
    return re.search(r"(?i)(^|[,_])(data|batch|fsdp|dp|replicas?)($|[,_])", axes or "") is not None


class Spelled(Struct, frozen=True):
    """What an instruction's text, as a TPU's trace has it, says of a collective."""

    bytes: int | None
    dtype: str | None
    kind: str | None  # where only the sizes tell
    groups: str | None
    pairs: str | None


def spelled(text: str, done_text: str | None) -> Spelled:
    def size(shapes: list[Shape]) -> int:
        return sum(shape.unpadded_bytes for shape in shapes)

    operands, result = list(operand_shapes(text)), result_shape(done_text or text)
    # The result of a start whose done was not seen holds its operands too.
    results = [] if result is None or (not done_text and "-start(" in text) else [result]
    leaves = [leaf for shape in (*results, *operands) for leaf in shape.leaves]
    grows = done_text and operands and size(results) >= 2 * operands[0].unpadded_bytes > 0
    groups = re.search(
        r"replica_groups=(\{[\d,{} ]*\}|\[[\d,]*\]<=\[[\d,]*\](T\([\d,]*\))?"
        r"|mesh\[[^{}]*\{[^{}]*\})",
        text,
    )
    pairs = re.search(r"source_target_pairs=(\{[\d,{} ]*\})", text)
    return Spelled(
        max(size(results), size(operands)) or None,
        max(leaves, key=lambda leaf: leaf.unpadded_bytes).element_type if leaves else None,
        GATHER if grows else None,
        groups[1] if groups else None,
        pairs[1] if pairs else None,
    )
