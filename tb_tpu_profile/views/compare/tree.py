"""The differential tree: both runs' time under each piece of the model's scopes."""

import numpy as np
import pyarrow as pa

from tb_tpu_profile.meaning.op_names import op_stems
from tb_tpu_profile.meaning.paths import Paths
from tb_tpu_profile.meaning.scopes import model_scopes
from tb_tpu_profile.model.columns import Ints, to_numpy
from tb_tpu_profile.model.grouping import Groups, distinct_values, sum_by
from tb_tpu_profile.model.units import counted
from tb_tpu_profile.views.replies import Reply

NO_SCOPE = "(no scope)"
_DEEPEST = 24
_SMALLEST_SHARE = 0.001  # about a pixel
_MOST_OF_A_CHANGE = 0.75


class ChangeNode(Reply):
    name: str
    base_ps: int
    new_ps: int
    children: list["ChangeNode"]


def _paths_of(ops: pa.Table) -> Paths:
    """An op without a scope stands under its own name."""
    paths = Paths.of(model_scopes(ops["scope"]))
    bare = np.flatnonzero(np.diff(paths.bounds) == 0)
    stems, stem = distinct_values(op_stems(ops["name"].take(bare)).fill_null(""))
    levels = [np.zeros(len(bare), int), stem + 1][len(bare) == len(ops) :]
    row = np.concatenate([paths.row, *[bare] * len(levels)])
    word = np.concatenate([paths.word, *(each + len(paths.words) for each in levels)])
    words = pa.concat_arrays([paths.words, pa.array([NO_SCOPE]), stems])
    order = np.argsort(row, kind="stable") if len(bare) else slice(None)
    return Paths(len(ops), row[order], word[order], words)


def differential_tree(ops: pa.Table) -> ChangeNode:
    """A layer's two passes share a node. Only the nodes that are large enough to see are made."""
    paths = _paths_of(ops)
    lengths = np.diff(paths.bounds).clip(max=_DEEPEST)
    times = to_numpy(ops["base_ps"]), to_numpy(ops["new_ps"])
    base_ps, new_ps = (int(each.sum()) for each in times)
    least_ps = _SMALLEST_SHARE * (base_ps + new_ps)

    def children(rows: Ints, depth: int) -> list[ChangeNode]:
        rows = rows[lengths[rows] > depth]
        word = paths.word[paths.bounds[rows] + depth]
        groups = Groups(word)
        old, now = (sum_by(groups.of_row, each[rows], len(groups)) for each in times)
        by_size = np.argsort(-old - now, kind="stable")
        small = by_size[(old + now)[by_size] < least_ps]
        shown = by_size[: -len(small)] if len(small) > 1 else by_size
        members = np.argsort(groups.of_row, kind="stable")
        bounds, nodes = np.append(0, np.cumsum(groups.sizes())), []
        for each in shown.tolist():
            own = rows[members[bounds[each] : bounds[each + 1]]]
            below = children(own, depth + 1) if old[each] + now[each] >= least_ps else []
            name = paths.words[word[groups.first[each]]].as_py()
            nodes.append(ChangeNode(name, int(old[each]), int(now[each]), below))
        if nodes and len(small) > 1:
            name = f"({counted(len(small), 'smaller scope')})"
            nodes.append(ChangeNode(name, int(old[small].sum()), int(now[small].sum()), []))
        return nodes

    return ChangeNode("all", base_ps, new_ps, children(np.arange(len(ops)), 0))


def seat_of_change(tree: ChangeNode) -> tuple[str, int] | None:
    """The deepest scope that holds most of the change, unless it holds nearly everything too."""
    whole = tree.new_ps - tree.base_ps
    path, node = [], tree
    while whole and node.children:
        child = max(node.children, key=lambda one: (one.new_ps - one.base_ps) / whole)
        if (child.new_ps - child.base_ps) / whole < _MOST_OF_A_CHANGE:
            break
        if child.name[:1] == "(":
            break
        path.append(child.name)
        node = child
    if node.base_ps >= 0.9 * tree.base_ps and node.new_ps >= 0.9 * tree.new_ps:
        return None
    return "/".join(path), node.new_ps - node.base_ps
