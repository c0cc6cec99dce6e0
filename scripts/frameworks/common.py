"""What the checkers of scripts/check-frameworks share: calling seqplan, random jobs, and counting failures."""

import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent.parent
PROGRAM = Path(os.environ.get("SEQPLAN", ROOT / "build" / "seqplan")).resolve()
# Where the releases in sources.txt are unpacked.
SOURCES = Path(os.environ.get("SEQPLAN_SOURCES", ROOT / "build-frameworks" / "sources"))
SEED = int(os.environ.get("SEQPLAN_SEED", "1"))
BAD_INPUT = 2  # seqplan's exit status

Settings = dict[str, Any]  # scenario keys, such as "parallel.tp", and their values

DATASET: Settings = {"data.lengths": [1000, 3000], "data.steps": 2}


class Refused(Exception):
    """seqplan refused the job, with this message."""


def call(command: str, settings: Mapping[str, Any], *flags: str, scenario: Path | None = None) -> str:
    """Runs a command on the settings, over a scenario file if there is one, and returns what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        if scenario is None:
            scenario = Path(folder) / "job.toml"
            scenario.write_text("format = 1\n")
        words = [str(PROGRAM), command, str(scenario), *flags]
        for key, value in settings.items():
            words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode == BAD_INPUT:
        raise Refused(done.stderr.strip())
    if done.returncode != 0:
        raise RuntimeError(f"{words} ended with status {done.returncode}: {done.stderr}")
    return done.stdout


def ask(command: str, settings: Mapping[str, Any], *flags: str, scenario: Path | None = None) -> dict[str, Any]:
    """The JSON answer of a command. The analytical engine is quicker, and gives the same launches."""
    flags = ("--format", "json", "--engine", "analytical", *flags)
    answer: dict[str, Any] = json.loads(call(command, settings, *flags, scenario=scenario))
    return answer


def preset(kind: str, name: str) -> dict[str, Any]:
    """A built-in preset's file. The kinds are models, clusters, gpus and software."""
    return tomllib.loads((ROOT / "scenarios" / "presets" / kind / f"{name}.toml").read_text())


@dataclass(frozen=True)
class Plan:
    """A layout that was priced: the job's keys together with those that `plan` chose, and the JSON result."""

    settings: Settings
    result: dict[str, Any]

    @property
    def launch(self) -> dict[str, Any]:
        launch: dict[str, Any] = self.result["launch"]
        return launch

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.settings.items())


def plans_of(job: Settings, top: int = 10) -> list[Plan]:
    """The best layouts for a job. There are none if seqplan refuses the job or nothing fits."""
    try:
        rows = ask("plan", job, "--top", str(top))["plans"]
    except Refused:
        return []
    return [Plan(job | row["settings"], row["result"]) for row in rows]


def random_plans(random_job: Callable[[random.Random], Settings], count: int, per_job: int = 2) -> Iterator[Plan]:
    """Yields `count` plans of seeded random jobs: each job's best layout, and others drawn from its first ten."""
    jobs, rows = random.Random(f"jobs {SEED}"), random.Random(f"rows {SEED}")
    found = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in range(count):
            for plans in pool.map(plans_of, [random_job(jobs) for _ in range(8)]):
                others = plans[1:]
                for plan in plans[:1] + rows.sample(others, min(per_job - 1, len(others))):
                    yield plan
                    found += 1
                    if found == count:
                        return
    raise RuntimeError(f"the random jobs gave only {found} of {count} plans")


def stage_sizes(settings: Settings, layers: int) -> list[int]:
    """The layers of each virtual stage. Those left over go to the middle stages, and then to the first."""
    count = settings.get("parallel.pp", 1) * settings.get("parallel.virtual_stages", 1)
    sizes = [0] * (count - 1) + [settings.get("parallel.last_stage_layers", layers // count)]
    for stage in itertools.islice(itertools.cycle([*range(1, count - 1), 0]), layers - sizes[-1]):
        sizes[stage] += 1
    return sizes


def documents_in_batch(settings: Settings) -> int:
    """Of DATASET: the multiple of dp, or of dp x pp if interleaved, that comes nearest to the batch's tokens."""
    stages: int = settings["parallel.pp"] if settings.get("parallel.virtual_stages", 1) > 1 else 1
    multiple: int = settings.get("parallel.dp", 1) * stages
    tokens: int = settings.get("workload.batch", 1) * settings["workload.seq_len"]
    return multiple * round(tokens / statistics.fmean(settings["data.lengths"]) / multiple)


def differences(understood: Mapping[str, Any], priced: Mapping[str, Any]) -> list[str]:
    """A sentence for each priced value that the framework understood otherwise."""
    return [
        f"{name} is {understood.get(name, 'missing')!r}, but {value!r} was priced"
        for name, value in priced.items()
        if name not in understood or understood[name] != value
    ]


class Tally:
    """Counts a checker's checks, and prints those that fail."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.passed = 0
        self.failed = 0

    def check(self, subject: object, faults: Iterable[str]) -> None:
        """One check, which passes if there are no faults."""
        found = list(faults)
        if found:
            self.failed += 1
            print(f"FAILED {self.name}: {subject}", *found, sep="\n  ", flush=True)
        else:
            self.passed += 1

    def expect(self, subject: object, holds: bool, fault: str = "it does not hold") -> None:
        self.check(subject, [] if holds else [fault])

    def finish(self) -> int:
        """Prints the totals, and returns the exit status."""
        print(f"{self.name}: {self.passed} passed, {self.failed} failed")
        return 1 if self.failed or not self.passed else 0
