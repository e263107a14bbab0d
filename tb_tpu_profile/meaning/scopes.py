"""The one parser of `op_name`, a framework's name for an op: its type, scopes, phase and part.

All work on columns, and none cuts a name inside brackets.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning import frames
from tb_tpu_profile.meaning.layers import folded, partly_folded, settled, without_layers
from tb_tpu_profile.meaning.paths import Paths
from tb_tpu_profile.meaning.text_columns import (
    Texts,
    blank_as_null,
    captured,
    contains,
    first_known,
    matches,
    on_distinct,
    only,
    plain,
    remembering_few,
    replaced,
)
from tb_tpu_profile.model.columns import Ints, Mask, Rows, to_numpy
from tb_tpu_profile.model.grouping import distinct_values

PHASES = FORWARD, BACKWARD, RECOMPUTE, OPTIMIZER, OTHER = (
    "forward",
    "backward",
    "recompute",
    "optimizer",
    "other",
)

_SCOPES_AT_ONCE = 4096

_MEMCPY = r"(?i)^(?P<type>Memcpy(?:HToD|DToH|DToD|HToH))[^:]*$"
_TF_NAME = r"^[A-Za-z0-9.][A-Za-z0-9_./>-]*$"
_TF_TYPE = r"^[A-Z_][a-zA-Z0-9_]*$"
_JAX_TYPE = r"(?s)^[a-z_][a-z0-9_]*(\[.*\])?$"

# The patterns from here on are for one piece of a name.
_COMBINED = r"(?s)^\(.*:.*\)$"
_MATMUL = r"(^|/)(dot_general|conv_general_dilated|ragged_dot\w*)\b"
_AUTODIFF = "transpose|jvp"
_TRANSFORMS = f"{_AUTODIFF}|vmap|remat|checkpoint|custom_jvp|custom_vjp|named|while|scan"
_DIFFERENTIATED = r"(^|[(/])jvp\("
_TRANSPOSED = r"(^|[(/])transpose\("
_TF_GRADIENTS = r"^(gradient_tape|gradients(_\d+)?)$"
_RECOMPUTATION = "^(checkpoint|rematted_computation)$"
_TORCH_OP = "^(aten|xla|prim)(::|__)"
_LOOP = r"^(while|cond|scan)(_\d+)?(_grad)?$"
_BRANCH = r"^(body|body_pred|cond|then|else|branch_\d+_fun)$"
_PLUMBING = (
    rf"(?s){_LOOP}|{_RECOMPUTATION}|{_TF_GRADIENTS}|{_TORCH_OP}|->|^(p?jit|[px]map)\(.*\)$"
    r"|^(p?jit|(closed|core)_call|remat2?|shard_map|custom_(jvp|vjp|vmap)_call(_jaxpr)?|custom_lin"
    r"|(Stateful)?PartitionedCall(_\d+)?|(replica|tower)?_\d+|branch_\d+_fun)$"
)
_OPTIMIZER = (
    r"(?i)^(jit\()?((\w+_)?optimi[sz]er([_.]?(step|update))?|opt(_step|_update)?|(weight|param)s?_update"
    r"|apply_(gradients|grads|updates)|update_(param|weight)s|(Resource)?(Sparse)?Apply(Ada|RMS)\w+"
    r"|adam(w|ax|WeightDecay)?|nadam|ada(grad|delta|factor)|sgd|rmsprop|lamb|lars|lion|muon|ftrl"
    r"|momentum|GradientDescent)([_.]\d+)?\)?$"
)
_BATCH = (
    r"(?i)^(x|y|xs|batch|inputs?|data|tokens|labels?|targets?|images?|keys?|rngs?|mask|arg_?\d+)$"
)
# Older JAX names these after the recomputed forward pass whose residuals they read.
_BACKWARD_KERNEL = r"(splash_[a-z]+_(dkv|dq)|flash_mha_bwd)"
_REWRITES = {
    r"(?s)^(splash_[a-z]+)_(fwd|dkv|dq).*": r"\1",  # one kernel's passes are one part
    r'(?s)^tokamax:\{.*?__type[^,]*\.(\w+?)(Vjp)?\\?".*': r"\1",
    r"(?s):\{.*": "",
    r"^\w+_\d+\.([A-Za-z_]\w*)$": r"\1",  # a Flax method, under its module
    r"^(?:Checkpoint|Remat|Vmap)*Scan(?:Checkpoint|Remat|Vmap)*([A-Z]\w*)_\d+$": r"\1_*",
    r"^(?:Checkpoint|Remat|Vmap)+([A-Z]\w*_\d+)$": r"\1",
}


def parse_tf_op(texts: Texts) -> pa.Table:
    """Splits `name:type` texts into the columns `kind`, `name` and `type`.

    `kind` is "tf", "jax", "tf.data" or "memcpy". It is null for any other text, which then is the
    name, with no type.
    """
    whole = plain(texts)
    if whole.null_count == len(whole):
        return pa.table({"kind": whole, "name": whole, "type": whole})
    encoded = whole.dictionary_encode()
    return _parse_tf_op(encoded.dictionary).take(encoded.indices)


@remembering_few
def _parse_tf_op(whole: pa.Array) -> pa.Table:
    name, stated = captured(whole, r"(?s)^(?P<name>[^:]*):(?P<type>.*)$")
    (memcpy,) = captured(whole, _MEMCPY)
    untyped = pc.equal(stated, "")
    implied = pc.if_else(untyped, _primitives(name), stated)
    cases = pc.make_struct(
        memcpy.is_valid(),
        pc.equal(name, "Iterator"),
        pa.array(matches(name, _TF_NAME) & matches(stated, _TF_TYPE)),
        pc.match_substring_regex(implied, _JAX_TYPE),
        untyped,
    )
    jax_type = replaced(implied, r"(?s)\[.*")
    return pa.table(
        {
            "kind": pc.case_when(cases, "memcpy", "tf.data", "tf", "jax", "tf"),
            "name": pc.case_when(cases, whole, whole, name, name, name, whole),
            "type": pc.case_when(cases, memcpy, "Dataset", stated, jax_type, implied),
        }
    )


@on_distinct
def _primitives(scopes: pa.Array) -> pa.Array:
    paths = _leading(scopes)
    paths = paths.replaced(r"_\d+$")
    return paths.first(paths.is_last).fill_null("")


def split_tf_op(texts: Texts) -> tuple[pa.Array, pa.Array]:
    """An op's scope and its stated type, each null if blank.

    Unlike `parse_tf_op` this splits at the last colon, since PyTorch's scopes contain `aten::`.
    """
    whole = plain(texts)
    untyped = to_numpy(pc.ends_with(whole, ":"), unknown=False)  # JAX's usual form
    scope = only(pc.ascii_rtrim(whole, ":"), untyped)
    if untyped.sum() + whole.null_count == len(whole):
        return blank_as_null(scope), pa.nulls(len(whole), pa.string())
    typed, stated = captured(
        only(whole, ~untyped), r"(?s)^(?P<scope>(?:.*[^:])?):(?P<type>[^:/(){}]*)$"
    )
    return blank_as_null(first_known(scope, typed, whole)), blank_as_null(stated)


def op_types(scopes: Texts, stated: Texts) -> pa.Array:
    """The stated type, or else the primitive that ends the scope: `dot_general`."""
    return _without_arguments(pc.coalesce(plain(stated), _primitives(scopes)))


@on_distinct
def _without_arguments(types: pa.Array) -> pa.Array:
    return replaced(types, r"(?s)\[.*")


def first_of_merged(scopes: Texts) -> pa.Array:
    """XLA joins the names of ops that it merged with `;`. A matmul's stands for them all."""
    scopes = plain(scopes)
    if not (merged := contains(scopes, ";")).any():
        return scopes
    return first_known(_chief(Paths.of(only(scopes, merged), ";")), scopes)


def _chief(names: Paths) -> pa.Array:
    return pc.coalesce(names.first(names.where(_MATMUL)), names.first(names.depth == 0))


def _opened(paths: Paths, but: Mask | bool = False) -> Paths:
    """One op's name, where the compiler combined several as `prefix/(a:b:c)`."""
    combined = matches(paths.words, _COMBINED)
    if not combined.any():
        return paths
    tails = Paths.of(only(pc.utf8_slice_codeunits(paths.words, 1, -1), combined), ":")
    return paths.respelled(combined[paths.word] & np.logical_not(but), _chief(tails)).resplit()


def _leading(scopes: Texts) -> Paths:
    return _opened(Paths.of(first_of_merged(scopes)))


def parent_scopes(scopes: Texts) -> pa.Array:
    """Each scope less its last piece, which names the op itself; null if nothing is left."""
    paths = Paths.of(scopes)
    return paths.kept(~paths.is_last).joined()


def outer_scopes(scopes: Texts, depth: int) -> pa.Array:
    paths = Paths.of(scopes)
    return paths.kept(paths.depth < depth).joined()


def model_paths(scopes: Texts) -> Paths:
    paths = Paths.of(first_of_merged(scopes)).unwrapped(_AUTODIFF)
    gradient = paths.where(_TF_GRADIENTS)
    of_gradient = paths.where("_grad$") & paths.since(gradient) & ~paths.is_last
    return paths.kept(~(gradient | of_gradient | paths.where(_RECOMPUTATION))).without_repeats()


@on_distinct
def model_scopes(scopes: pa.Array) -> pa.Array:
    """Scopes that are the same in every pass over the model.

    `jit(f)/transpose(jvp(mlp))/dot_general` becomes `jit(f)/mlp/dot_general`.
    """
    return model_paths(scopes).joined()


@on_distinct
def folded_scopes(scopes: pa.Array) -> pa.Array:
    """`model_scopes` that are also the same in every layer."""
    return folded(model_paths(scopes))


class Folding:
    """`folded_scopes` of several choices among the same scopes, for little more than one costs."""

    def __init__(self, scopes: Texts) -> None:
        distinct, place = distinct_values(plain(scopes))
        paths, shared = without_layers(model_paths(distinct)).distinct()
        self._place = np.append(shared, -1)[place]
        texts, unsettled = partly_folded(paths)
        self._texts, number = distinct_values(texts)
        self._number, self._unsettled = np.append(number, -1), np.append(unsettled, False)

    def of(self, rows: Rows | slice) -> tuple[pa.Array, Ints]:
        """Distinct texts, and each row's place among them, which is -1 for null."""
        place = self._place[rows]
        number, unsettled = self._number[place], np.zeros(len(self._texts) + 1, bool)
        unsettled[number] = self._unsettled[place]
        if not unsettled.any():
            return self._texts, number
        texts, again = distinct_values(settled(self._texts, unsettled[:-1]))
        return texts, np.append(again, -1)[number]


def abridged(scope: str) -> list[str]:
    """The pieces that tell the user most."""
    paths = Paths.of(pa.array([scope]))
    *outer, primitive = paths.kept(~_is_plumbing(paths) | paths.is_last).lists()[0].as_py() or [""]
    return [*outer, primitive.partition("[")[0] or primitive]


def _is_plumbing(paths: Paths) -> Mask:
    numbered = np.roll(paths.where(r"^_\d+$"), -1)  # TensorFlow's `then/_12`
    branch = paths.where(_BRANCH) & (paths.after(paths.where(_LOOP)) | numbered)
    gradient = paths.where("_grad$") & paths.since(paths.where(_TF_GRADIENTS))
    return paths.where(_PLUMBING) | branch | gradient


def _named(paths: Paths) -> Paths:
    """The scopes that the model's author opened."""
    leaf = paths.is_last & ~paths.where(rf"^({_TRANSFORMS})\(")
    leaf |= np.roll(paths.where("^ReadVariableOp$") & (paths.depth > 0), -1)  # and its reader
    paths = paths.kept(~leaf).unwrapped(_TRANSFORMS)
    return paths.kept(~_is_plumbing(paths))


@on_distinct
def parts(scopes: pa.Array) -> pa.Array:
    """The scope as the user wrote it, without transformations, loop plumbing or layer numbers.

    `jit(f)/transpose(jvp(Net))/while/body/layers_3/mlp/dot_general` is `Net/layers_*/mlp`. Null
    where no scope was named. Ops that were combined without a matmul get what they share.
    """
    paths = Paths.of(first_of_merged(scopes))
    arguments = paths.first(_is_argument(paths))
    shared = paths.where(_COMBINED) & ~paths.where(_MATMUL)
    if shared.any():
        shared &= _names_a_part(paths)[paths.row]
    paths = _named(_opened(paths, but=shared))
    for pattern, replacement in _REWRITES.items():
        paths = paths.replaced(pattern, replacement)
    return pc.coalesce(folded(paths.without_repeats(), of_parts=True), weight_parts(arguments))


def names_a_part(scopes: Texts) -> Mask:
    """False where `parts` is null, or holds only scopes around the whole differentiated model."""
    paths = _leading(scopes)
    return _names_a_part(paths) | paths.rows_with(_is_argument(paths))


def _is_argument(paths: Paths) -> Mask:
    """An argument, and a copy of it, has its path for a name."""
    return paths.is_last & (paths.depth == 0) & paths.where(r"^\w+\[[^=]*$")


def _names_a_part(paths: Paths) -> Mask:
    starts = paths.where(_DIFFERENTIATED)
    inside = _named(paths.kept(paths.since(starts) | ~paths.rows_with(starts)[paths.row]))
    return np.diff(inside.bounds) > 0


@on_distinct
def weight_parts(arguments: pa.Array) -> pa.Array:
    """The part that owns a weight: `params['layers'][3]['up']['kernel']` is `layers/*/up`."""
    bare = replaced(arguments, r"""\\?['"]|\]|<flat index \d+>""")
    paths = Paths.of(replaced(bare, r"[.\[]", "/"))
    holders = r"^(params?|state|model|train_state|weights|variables|args|kwargs|self|target)$"
    paths = paths.kept(~paths.since(paths.where(_BATCH) & (paths.depth == 0)))
    # `nnx.jit` flattens a model, so that its weights have only their places in a list.
    is_flat = paths.rows_with(paths.where("^states$") & (paths.depth == 1))[paths.row]
    paths = paths.kept(
        ~(is_flat & ~paths.rows_with(paths.where(r"\D") & (paths.depth > 1))[paths.row])
    )
    telling = ~paths.where(
        rf"{holders}|^(\d+|optimizer|opt_state|inner_state|mu|nu|trace|states|leaves)$"
    )
    # The argument's own name matters only if there is no other.
    inner = telling & (paths.depth > 0)
    paths = paths.kept(paths.since(inner | (telling & ~paths.rows_with(inner)[paths.row])))
    paths = paths.kept(~paths.where("^(value|raw_value|params)$"))
    leaves = paths.where("^(kernel|weight|bias|scale|embedding|w|b)$") & paths.is_last
    return folded(paths.kept(~leaves | (paths.depth == 0)), of_parts=True)


def phases(scopes: Texts, names: Texts, stacks: Texts | None = None) -> pa.Array:
    """One of PHASES for each op of a program, from its scope, its own name and its call stack."""
    distinct, place = distinct_values(plain(scopes))
    phase = np.append(_phases(distinct), PHASES.index(OTHER))[place]
    if stacks is not None and stacks.null_count < len(stacks):
        unmarked = np.flatnonzero(phase == PHASES.index(OTHER))
        phase[unmarked[frames.in_optimizer(stacks.take(unmarked))]] = PHASES.index(OPTIMIZER)
    phase[matches(names, r"\.remat")] = PHASES.index(RECOMPUTE)  # by the compiler's own choice
    phase[matches(names, f"^{_BACKWARD_KERNEL}")] = PHASES.index(BACKWARD)
    return pa.array(PHASES).take(phase)


def has_gradients(scopes: Texts) -> bool:
    """Whether any is of a backward pass. It reads no further than the first that is."""
    pattern = r"jvp\(|(^|[(/])transpose\(|(^|/)(gradient_tape|gradients(_\d+)?)/|_backward"
    pieces = (scopes.slice(at, _SCOPES_AT_ONCE) for at in range(0, len(scopes), _SCOPES_AT_ONCE))
    return any(matches(piece, pattern).any() for piece in pieces)


def are_recomputed(scopes: Texts, names: Texts) -> Mask:
    found = contains(scopes, "rematted_") | contains(names, ".remat")
    found[found] = to_numpy(pc.equal(phases(scopes.filter(found), names.filter(found)), RECOMPUTE))
    return found


def _phases(scopes: pa.Array) -> np.ndarray:
    paths = _leading(scopes)

    def has(pattern: str) -> Mask:
        return paths.rows_with(paths.where(pattern))

    backward, forward, optimizer = has(_TRANSPOSED), has(_DIFFERENTIATED), has(_OPTIMIZER)
    if (gradients := has(_TF_GRADIENTS)).any():
        # TensorFlow marks only the gradients, under the scope of what they differentiate.
        named = _named(paths)
        outermost = named.first(named.depth == 0)
        models = outermost.filter(pa.array(gradients)).drop_null()
        forward |= to_numpy(pc.is_in(outermost, value_set=models)) & ~optimizer
        backward |= gradients
    if (torch := has("^(aten|xla)__")).any():
        # PyTorch/XLA marks nothing, but its users' traces and its ops' names tell.
        backward |= torch & has(r"(?i)(^|_)(backward|bwd)(_\w+|\.\d+)?$")
        forward |= torch & has(r"(?i)^(forward|fwd)(_pass)?(\.\d+)?$")
    cases = [has(_BACKWARD_KERNEL), has("^rematted_computation$"), backward, forward, optimizer]
    found = [BACKWARD, RECOMPUTE, BACKWARD, FORWARD, OPTIMIZER]
    return np.select(cases, [PHASES.index(phase) for phase in found], PHASES.index(OTHER))
