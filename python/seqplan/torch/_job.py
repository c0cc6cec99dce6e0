"""A scenario's attention, as the C++ library reads it, and the choice of a layout for it."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import seqplan
from seqplan import Fields, InputError, Scenario, Settings, _core, _toml
from seqplan.torch._ranks import digest_of

# The preset with this package's own costs.
PRESET = "seqplan-torch"

DEGREES = ("ulysses.degree", "ring.degree", "tiling.degree")

# The same file may have another path on each node. What it says of the attention is compared instead.
_PATHS = {"model.config", "cluster.calibration", "intranode.topology", "data.lengths"}


class Job:
    """`facts` has the shape and the mask of one layer's attention, and the keys that were `given`."""

    def __init__(self, native: _core.AttentionJob) -> None:
        self.native = native
        self.facts = Fields(json.loads(native.facts()))
        given = {key: value for key, value in self.facts.given.items() if key not in _PATHS}
        derived = {name: value for name, value in self.facts.items() if name != "given"}
        # What the ranks compare. A key that was typed makes the clearest message, so those come first.
        self.description = {name: _short(value) for name, value in (given | derived).items()}

    @classmethod
    def load(cls, scenario: Scenario, overrides: Settings, open_layout: bool = False) -> "Job":
        if isinstance(scenario, Mapping):
            path, text = b"scenario", _toml.document(scenario)
        elif isinstance(scenario, str | os.PathLike):
            path, text = os.fsencode(scenario), None
        else:
            raise TypeError(f"a scenario is a path or a dict, not {type(scenario).__name__}")
        return cls(_core.load_job(path, text, assignments_of(overrides), open_layout))

    def with_documents(self, lengths: Sequence[int]) -> "Job":
        return Job(self.native.with_documents(lengths))

    @property
    def has_layout(self) -> bool:
        return any(key in self.facts.given for key in (*DEGREES, "parallel.dcp"))


def assignments_of(overrides: Settings) -> list[str]:
    return [f"{key}={_toml.literal(key, value)}" for key, value in overrides.items()]


def flat_overrides(overrides: Settings | None) -> dict[str, Any]:
    if overrides is not None and not hasattr(overrides, "items"):
        raise TypeError(f"overrides are a dict, not {type(overrides).__name__}")
    return _toml.flattened({} if overrides is None else overrides)


def best_layout(scenario: Scenario, overrides: Settings, job: Job, ranks: int) -> dict[str, Any]:
    """The keys of the fastest layout on exactly `ranks` ranks. `plan` alone might choose fewer, or tp and dp."""
    facts = job.facts
    others = ["parallel.tp", "parallel.dp", "parallel.pp", "parallel.cfg", "parallel.dcp", "training.micro_batch"]
    pins: dict[str, Any] = {key: 1 for key in others if key not in facts.given}
    if "software.preset" not in facts.given:
        pins["software.preset"] = PRESET
    splits = [(ulysses, ranks // ulysses, 1) for ulysses in range(1, ranks + 1) if ranks % ulysses == 0]
    if facts.is_sparse or facts.asks_for_tiling:
        splits += [(ulysses, 1, rest) for ulysses, rest, _ in splits if rest > 1]

    plans, refusals = [], []
    for split in splits:
        try:
            plans += seqplan.plan(
                scenario, {**overrides, **pins, **dict(zip(DEGREES, split, strict=True))}, top=1
            ).plans
        except InputError as error:
            refusals.append(str(error))
    if not plans:
        reason = refusals[0] if len(refusals) == len(splits) else "`seqplan plan` on the scenario shows what is lacking"
        raise InputError(f"no layout on {ranks} ranks fits the scenario's cluster; give the degrees yourself. {reason}")
    settings = min(plans, key=lambda plan: plan.result.time_s).settings
    return {key: value for key, value in settings.items() if is_layout_key(key)}


def is_layout_key(key: str) -> bool:
    """Of the layout within a context-parallel group."""
    return key.startswith(("ulysses.", "ring.", "tiling.", "parallel.placement", "parallel.dcp"))


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= 60 else f"{text[:40]}... ({digest_of(value)})"
