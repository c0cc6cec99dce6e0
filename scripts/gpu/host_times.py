"""Times how long the host takes to issue whole schedules, in seqplan-gpu and in seqplan.torch, and prints a CSV.

    torchrun --standalone --nproc-per-node 4 scripts/gpu/host_times.py scenarios/gpu-check.toml build

The ranks may share a GPU, since the host does not wait for it. fit_host_costs.py turns the CSV into the host
costs of the presets `seqplan` and `seqplan-torch`.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch_stages import Settings, choose_device

import seqplan
from seqplan.torch import ContextParallel
from seqplan.torch._job import assignments_of
from seqplan.torch.measure._ranks import Ranks

RANKS, TOKENS, WARM_UPS, REPEATS = 4, 2048, 3, 15

# They differ in how many messages they send for each kernel.
LAYOUTS: list[Settings] = [
    {"ring.degree": 4},
    {"ring.degree": 4, "ring.inner": 2},
    {"ring.degree": 4, "ring.exchange": "all-gather"},
    {"ring.degree": 4, "ring.exchange": "all-gather", "ring.heads_per_gather": 2},
    {"ulysses.degree": 4},
    {"ulysses.degree": 4, "ulysses.chunks": 2},
    {"ulysses.degree": 4, "ulysses.exchange": "round-robin"},
    {"ulysses.degree": 2, "ring.degree": 2},
]
JOBS = [{"workload.seq_len": TOKENS, "workload.pass": p} | layout for layout in LAYOUTS for p in ("forward", "both")]


def counts_in(scenario: str, job: Settings) -> Settings:
    """The calls and messages that the model charges for, as its seconds when each costs one."""
    prices = {"calls": ("1 s", 0), "messages": (0, "1 s")}
    return {
        name: round(seqplan.predict(scenario, job | {"software.host_cost": call, "software.message_cost": send}).time_s)
        for name, (call, send) in prices.items()
    }


def times_of_seqplan_gpu(scenario: str, programs: Path, ranks: Ranks) -> list[float]:
    """Rank 0 gets the slowest rank's time for each job."""
    with tempfile.TemporaryDirectory() as folder:
        files = [f"--schedule={folder}/{index}.jsonl" for index in range(len(JOBS))]
        for job, file in zip(JOBS, files, strict=True):
            settings = [f"--set={each}" for each in assignments_of(job)]
            subprocess.run(
                [programs / "seqplan", "predict", scenario, *settings, file], check=True, capture_output=True
            )
        flags = ["--check=none", f"--repeats={REPEATS}", *["--share-gpu"] * (torch.cuda.device_count() < ranks.count)]
        answers = subprocess.check_output([programs / "seqplan-gpu", *flags, *files], text=True)
    return [json.loads(line)["host_s"] for line in answers.splitlines() if line.startswith("{")]


def time_of_seqplan_torch(scenario: str, job: Settings, ranks: Ranks) -> float:
    """With PyTorch's FlashAttention, which is the default."""
    parallel = ContextParallel(scenario, job | {"software.kernel": "fa2"})
    facts, trains = parallel._facts, job["workload.pass"] == "both"
    *inputs, d_o = (
        torch.randn(1, TOKENS // RANKS, heads, facts.head_dim, device=ranks.device, dtype=parallel.dtype)
        for heads in (facts.heads, facts.kv_heads, facts.kv_heads, facts.heads)
    )
    inputs = [x.requires_grad_(trains) for x in inputs]
    times = []
    for _ in range(WARM_UPS + REPEATS):
        ranks.gather(None)  # which also waits for the GPU
        start = time.perf_counter()
        o = parallel.attention(*inputs)
        if trains:
            torch.autograd.grad(o, inputs, d_o)
        times.append(time.perf_counter() - start)
    return max(ranks.gather(statistics.median(times[WARM_UPS:])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario")
    parser.add_argument("programs", type=Path, help="the folder with seqplan and seqplan-gpu")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="of seqplan.torch")
    options = parser.parse_args()
    ranks = Ranks(choose_device(options.device), deadline_s=120)
    native = times_of_seqplan_gpu(options.scenario, options.programs, ranks)
    python = [time_of_seqplan_torch(options.scenario, job, ranks) for job in JOBS]
    if ranks.rank == 0:
        keys = list(dict.fromkeys(key for job in JOBS for key in job))
        table = csv.DictWriter(sys.stdout, [*keys, "calls", "messages", "gpu_us", "torch_us"], lineterminator="\n")
        table.writeheader()
        for job, native_s, python_s in zip(JOBS, native, python, strict=True):
            times = {"gpu_us": round(native_s * 1e6, 1), "torch_us": round(python_s * 1e6, 1)}
            table.writerow(job | counts_in(options.scenario, job) | times)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
