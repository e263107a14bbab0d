"""Whom to capture, from the several ways of saying it."""

from typing import NamedTuple

from tb_tpu_profile.capture.addresses import TPU_PROFILER_PORT, Address, parse_addresses
from tb_tpu_profile.capture.tpu_names import resolve_tpu, workers_from_environment
from tb_tpu_profile.model.errors import UsageError


class Targets(NamedTuple):
    addresses: list[Address]
    master: Address | None = None  # is asked to capture the others, as on a TPU Node

    @property
    def contacted(self) -> list[Address]:
        return list(dict.fromkeys([*filter(None, [self.master]), *self.addresses]))


def find_targets(
    addresses: str | None = None,
    *,
    tpu: str | None = None,
    zone: str | None = None,
    project: str | None = None,
    workers: str | None = None,
    port: int = TPU_PROFILER_PORT,
) -> Targets:
    """`workers` left out means all of a TPU's, and empty means its first one only."""
    if addresses is not None:
        found = parse_addresses(addresses, port)
    elif tpu:
        found = resolve_tpu(tpu, zone, project, port)
        if workers is None:
            return Targets(found, master=found[0])
        found = found[:1]
    elif (from_environment := workers_from_environment(port)) is not None:
        found = from_environment if workers is None else from_environment[:1]
    else:
        raise UsageError(
            "Give the address of a profiler server, such as localhost:9999, or the name of a TPU."
        )
    if workers and workers.strip():
        return Targets(parse_addresses(workers, found[0].port), master=found[0])
    return Targets(found)
