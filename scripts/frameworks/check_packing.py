"""Gives the documents of seqplan's sampled steps to Megatron's two schedulers and to verl's, and compares the packs."""

import itertools
import json
import random
import runpy
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from common import SEED, SOURCES, Settings, Tally, call
from megatron.core.datasets.data_schedule import DefaultDynamicCPScheduler, DpBalancedScheduler
from megatron.training.datasets.sft_dataset import SFTDataset
from trainers import StandIn

BATCHES = 100  # for each scheduler
StandIn("verl")
VERL = runpy.run_path(str(SOURCES / "verl" / "utils" / "seqlen_balancing.py"))

# The lengths on each rank, in each micro-batch.
Packs = list[list[list[int]]]


def draw_job(draw: random.Random) -> Settings:
    """Short lengths that often repeat, since ties have to break alike too."""
    seq_len, dp = draw.choice([512, 4096, 32768]), draw.choice([1, 2, 3, 4, 6, 8, 16])
    median, spread = seq_len / draw.choice([4, 16, 64]), draw.choice([0.5, 1, 1.5])
    lengths = [max(1, round(median * draw.lognormvariate(0, spread))) for _ in range(draw.choice([3, 30, 300]))]
    return {
        "model.preset": "llama-3.1-8b",
        "model.layers": 8,
        "cluster.preset": "dgx-h100",
        "cluster.nodes": 64,
        "workload.kind": "training",
        "workload.seq_len": seq_len,
        "workload.batch": dp * draw.choice([1, 2, 4]),
        "parallel.dp": dp,
        "data.lengths": lengths,
        "data.steps": 4,
        "data.seed": draw.randrange(1000),
    }


def draw_megatron_job(draw: random.Random, balance: str) -> Settings:
    job, cp = draw_job(draw), draw.choice([1, 2, 4])
    job |= {"data.balance": balance, "ring.degree": cp, "ring.per_document": True}
    job["parallel.tp"] = draw.choice([1, 1, 2])
    # seqplan's own schedules pad a document only for the group that gets it.
    job["software.preset"] = draw.choice(["megatron", "megatron", "seqplan"])
    if draw.random() < 0.3:
        job |= {"parallel.pp": 4, "parallel.virtual_stages": 2, "workload.batch": 4 * job["parallel.dp"]}
    ranks = cp * job["parallel.dp"] if balance == "dynamic-cp" else cp
    least = job["workload.seq_len"] // ranks + 4
    return job | draw.choice([{}, {"data.token_budget": draw.randint(least, 3 * least)}])


def packed_by_megatron(job: Settings, documents: list[int], budget: int) -> Packs:
    dp, cp, tp = (job[key] for key in ("parallel.dp", "ring.degree", "parallel.tp"))
    is_dynamic, has_loader = job["data.balance"] == "dynamic-cp", job["software.preset"] == "megatron"
    config = SimpleNamespace(
        dynamic_context_parallel=is_dynamic, data_parallel_size=dp, context_parallel_size=cp, sequence_parallel_size=tp
    )
    multiple = SFTDataset._calculate_padding_divisor(SimpleNamespace(config=config)) if has_loader else 1
    scheduler = (DefaultDynamicCPScheduler if is_dynamic else DpBalancedScheduler)(
        budget, cp, dp, job.get("parallel.pp"), pad_sequences=not has_loader
    )
    groups = scheduler.get_groups_and_subsamples(list(enumerate(each + -each % multiple for each in documents)))
    return [[[documents[index] for index in rank] for rank in micro_batch] for micro_batch in groups]


def draw_verl_job(draw: random.Random) -> Settings:
    job: Settings = draw_job(draw) | {"software.preset": "verl", "ulysses.degree": draw.choice([1, 2])}
    job |= {"data.balance": draw.choice(["balanced", "balanced", "arrival"]), "data.steps": 8}
    return job | draw.choice([{}, {"data.token_budget": job["workload.seq_len"] + draw.randrange(2000)}])


class Threads:
    """Stands in for torch.distributed, with a thread for each replica."""

    ReduceOp = SimpleNamespace(MAX=torch.amax, MIN=torch.amin)

    def __init__(self, count: int) -> None:
        self.barrier = threading.Barrier(count)
        self.values: dict[int, Any] = {}

    def is_initialized(self) -> bool:
        return True

    def all_reduce(self, tensor: Any, op: Callable[..., Any], group: object) -> None:
        self.values[threading.get_ident()] = tensor.clone()
        self.barrier.wait()
        tensor.copy_(op(torch.stack(list(self.values.values())), 0))
        self.barrier.wait()


def dealt_by_verl(documents: list[int], dp: int) -> list[list[int]]:
    """The lines of sft_trainer_ray.py around verl's partition, but in whole numbers, as its PPO trainer has them."""
    work = VERL["calculate_workload"](torch.tensor(documents)).tolist()
    parts = VERL["get_seqlen_balanced_partitions"](work, dp, equal_size=True)
    ordered = [sorted(part, key=lambda index: (work[index], index)) for part in parts]
    return [[documents[index] for index in part[::2] + part[1::2][::-1]] for part in ordered]


def packed_by_verl(job: Settings, documents: list[int], budget: int) -> Packs:
    dp, cp = job["parallel.dp"], job["ulysses.degree"]
    is_balanced = job["data.balance"] == "balanced"
    replicas = dealt_by_verl(documents, dp) if is_balanced else [documents[rank::dp] for rank in range(dp)]
    rearrange = VERL["rearrange_micro_batches"]
    unused = SimpleNamespace(index_select_tensor_dict=lambda *_: None)
    rearrange.__globals__.update(dist=Threads(dp), get_device_name=lambda: "cpu", tu=unused)

    def split(lengths: list[int]) -> list[list[int]]:
        rows = SimpleNamespace(is_nested=True, offsets=lambda: torch.tensor([0, *itertools.accumulate(lengths)]))
        _, parts = rearrange({"input_ids": rows}, budget * cp, dp_group="all")
        return [[lengths[index] for index in part] for part in parts]

    with ThreadPoolExecutor(dp) as pool:
        by_replica = list(pool.map(split, replicas))
    return [[pack for pack in packs for _ in range(cp)] for packs in zip(*by_replica, strict=True)]


def sampled_steps(job: Settings) -> Iterator[tuple[list[int], int, Packs]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "packs.json"
        call("predict", job, "--engine", "analytical", "--format", "json", "--packs", str(file))
        written = json.loads(file.read_text())
    for step in written["steps"]:
        ours = [[pack["documents"] for pack in each for _ in range(pack["ranks"])] for each in step["micro_batches"]]
        yield step["documents"], written["token_budget"], ours


def check(name: str, draw_job: Callable[[random.Random], Settings], pack: Callable[..., Packs]) -> int:
    tally, draw = Tally(name), random.Random(f"{name} {SEED}")
    while tally.passed + tally.failed < BATCHES:
        job = draw_job(draw)
        for documents, budget, ours in sampled_steps(job):
            try:
                theirs = pack(job, documents, budget)
            except (AssertionError, ValueError) as error:
                # With too few documents the framework stops, and seqplan leaves a group idle.
                if all(itertools.chain(*ours)):
                    tally.check((job, documents), [f"the framework stops: {error}"])
                continue
            tally.expect((job, documents), ours == theirs, f"ours are {ours}, and theirs {theirs}")
    return tally.finish()


def main() -> int:
    return max(
        check("Megatron's dynamic groups", lambda draw: draw_megatron_job(draw, "dynamic-cp"), packed_by_megatron),
        check("Megatron's static packs", lambda draw: draw_megatron_job(draw, "arrival"), packed_by_megatron),
        check("verl's partitions", draw_verl_job, packed_by_verl),
    )


if __name__ == "__main__":
    sys.exit(main())
