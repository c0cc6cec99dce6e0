#!/usr/bin/env python3
"""Times `predict` and `plan` over a dataset beside the same job with one pack, as ratios of their CPU time."""

import os
import random
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("SEQPLAN", str(ROOT / "build" / "seqplan"))
LENGTHS = ROOT / "scenarios" / "long-tailed-lengths.csv"
JOB = ["model.preset=llama-3.1-8b", "workload.kind=training", "workload.seq_len=128k", "workload.batch=64"]
JOB += ["cluster.preset=dgx-h100", "cluster.nodes=32"]


def one_pack():
    """Documents from the same histogram, of which the last is cut to fill the pack."""
    bins = [[int(x) for x in line.split(",")] for line in LENGTHS.read_text().splitlines() if line[0].isdigit()]
    draw, left, documents = random.Random(0), 128 * 1024, []
    while left:
        least, most, _ = draw.choices(bins, [count for _, _, count in bins])[0]
        documents.append(min(left, draw.randint(least, most)))
        left -= documents[-1]
    return f"mask.documents={documents}"


def cpu_seconds(command, settings, rounds):
    call = [PROGRAM, command, os.devnull, "--format", "json", *(word for each in settings for word in ("--set", each))]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    times = []
    for _ in range(rounds):
        _, status, usage = os.wait4(os.posix_spawn(PROGRAM, call, os.environ, file_actions=quiet), 0)
        if status != 0:
            raise SystemExit(f"This failed: {' '.join(call)}")
        times.append(usage.ru_utime + usage.ru_stime)
    return min(times)


def main():
    pack, dataset, met = one_pack(), f"data.lengths={LENGTHS}", True

    def report(name, ratio, most):
        print(f"{name}: {ratio:.1f} times the CPU of one pack (target: under {most}){' MISSED' * (ratio >= most)}")
        return ratio < most

    for framework, layout, balances in [
        ("megatron", "ring.degree=8", ["arrival", "dynamic-cp"]),
        ("verl", "ulysses.degree=8", ["arrival", "balanced"]),
    ]:
        job = [*JOB, f"software.preset={framework}"]
        fixed = [*job, layout, "parallel.dp=32", "training.recompute=full"]
        base = cpu_seconds("predict", [*fixed, pack], 7)
        for balance in balances:
            ratio = cpu_seconds("predict", [*fixed, dataset, f"data.balance={balance}"], 7) / base
            met &= report(f"predict on 256 GPUs, {framework}, {balance}", ratio, 20)
    for framework in ["", "megatron", "verl"]:
        job = [*JOB, f"software.preset={framework}"] if framework else JOB
        ratio = cpu_seconds("plan", [*job, dataset], 3) / cpu_seconds("plan", [*job, pack], 3)
        met &= report(f"plan on 256 GPUs, {framework or 'any framework'}", ratio, 5)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
