"""The rules. Among findings that would recover the same time, the earlier rule comes first."""

import importlib
from dataclasses import dataclass

from tb_tpu_profile.findings.finding import Outcome
from tb_tpu_profile.model.profile import Profile


@dataclass(frozen=True)
class Rule:
    id: str  # also names its module in `rules`
    title: str

    def check(self, profile: Profile) -> Outcome:
        module = importlib.import_module(f"{__package__}.rules.{self.id.replace('-', '_')}")
        return module.check(profile)


RULES: tuple[Rule, ...] = (
)
