"""Joins micro-batches into steps where the update is no one program, but many eager ops."""

import numpy as np

from tb_tpu_profile.meaning import signatures
from tb_tpu_profile.model.profile import Host
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.programs.runs import program_runs
from tb_tpu_profile.tables.stepping.repetition import Iterations, is_regular, iterations_at
from tb_tpu_profile.tables.stepping.runs import Runs

_LEAST_UPDATE_OPS = 2


def accumulated(host: Host, runs: Runs, found: Iterations) -> Iterations | None:
    """Where the costliest program only takes gradients, and weights change after every so many."""
    is_beat = runs.identity == found.members[0]
    beat = np.cumsum(is_beat) - 1  # the one that each run follows
    sizes = np.bincount(beat[beat >= 0])
    if len(sizes) >= 2 * found.total or np.ptp(sizes[:-1]) < _LEAST_UPDATE_OPS:
        return None
    programs, by_device = program_runs(host)
    same = (own.program for own in by_device.values() if np.array_equal(own.rows, runs.rows))
    if (program := next(same, None)) is None:
        return None
    heart = readable_module(host, programs[program[is_beat][0]].module)
    if heart is None or not (weights := signatures.only_differentiated(heart)):
        return None
    changes = np.zeros(len(programs), bool)
    for index in np.flatnonzero(np.bincount(program[~is_beat]) >= 2).tolist():
        module = readable_module(host, programs[index].module)
        changes[index] = module is None or signatures.changes(module, weights)
    changing = np.flatnonzero(changes[program] & (beat >= 0))
    closing, first = np.unique(beat[changing], return_index=True)
    between = np.diff(closing)
    usual = int(np.median(between)) if len(between) else 0
    if not is_regular(between, usual) or len(sizes) > (len(closing) + 1) * usual:
        return None
    return iterations_at(changing[first], runs.identity, runs.spans)
