#!/usr/bin/env python3
"""growth.py [PART]: each command at a usual size and at ten times it, along one dimension at a time.

It prints the ratios of processor time and of peak memory, beside the growth of the job itself. What the program needs
to start is taken off both. PART keeps the cases whose names hold it.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(os.environ.get("SEQPLAN", Path(__file__).resolve().parents[2] / "build" / "seqplan"))
JOB = """model.preset = "llama-3.1-8b"
workload.kind = "attention"
workload.seq_len = 1_280_000
cluster = {preset = "dgx-h100", nodes = 2000}
"""
SMALL = "model.heads=4 model.kv_heads=2 model.head_dim=32 workload.seq_len=1000 ring.degree=2"
LOG_HEADER = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"


def command(name, settings="", *more, text=""):
    Path("job.toml").write_text(JOB + text)
    return [*name.split(), "job.toml", *more, *(f"--set={each}" for each in settings.split())]


def documents(count):
    return command("predict", "ring.degree=16", text=f"mask.documents = {[1_280_000 // count] * count}")


def blocks(side):
    choices = random.Random(0)
    rows = ["".join(choices.choices("01", k=side)) for _ in range(side)]
    return command("predict", "ring.degree=16", text=f"mask.blocks = {rows}")


def table(name, header, rows):
    Path("rows.csv").write_text("\n".join([header, *rows]) + "\n")
    return command(name, "", "rows.csv", *(["-o", "profile.toml"] if name == "calibrate" else []))


def sizes(count):
    return [1024 * round(2 ** (8 + 12 * index / count)) for index in range(count)]


def links(count, gpus=16):
    rows = (f"alltoall,{gpus},{gpus // 8},{size},{30 + size / 40e3}" for size in sizes(count))
    return table("calibrate", "op,gpus,nodes,bytes,time_us", rows)


def kernels(count):
    lengths = (size >> 14 for size in sizes(count))
    rows = (f"forward,{n},{n},1,32,8,128,false,{10 + n * n * 32 * 512 / 600e6}" for n in lengths)
    return table("calibrate", "pass,seq_q,seq_kv,batch,heads,kv_heads,head_dim,causal,time_us", rows)


def log(tables):
    rows = []
    for size in sizes(20):
        time = 30 + size / 40e3
        rate = size / time / 1e3
        rows.append(f"{size} {size // 64} float none -1" + f" {time:.1f} {rate:.2f} {rate * 15 / 16:.2f} 0" * 2 + "\n")
    Path("all_gather.log").write_text((LOG_HEADER + "".join(rows)) * tables)
    return command("calibrate", "", "all_gather.log", "-o", "profile.toml")


def runs(name, count):
    lengths = (32_768 + 64 * (index % 500) for index in range(count))
    return table(name, "ring.degree,workload.seq_len,time_ms", (f"8,{n},{3 + n * n / 13e7}" for n in lengths))


# The name, the usual size, how much the job grows at ten times that, and the command for a size.
CASES = [
    ("predict: tokens", 1_280_000, 1, lambda n: command("predict", f"ring.degree=64 workload.seq_len={n}")),
    ("predict: ring, analytical", 1600, 10, lambda n: command("predict --engine analytical", f"ring.degree={n}")),
    ("predict: ring, event", 16, 100, lambda n: command("predict --engine event", f"ring.degree={n}")),
    (
        "predict: replicas",
        16,
        1,
        lambda n: command("predict", f"workload.kind=training ring.degree=64 parallel.dp={n} workload.batch={n}"),
    ),
    (
        "predict: layers",
        100,
        1,
        lambda n: command("predict", f"workload.kind=training ring.degree=64 model.layers={n}"),
    ),
    ("predict: documents", 6400, 10, documents),
    ("predict: side of a block table", 100, 100, blocks),
    ("calibrate: rows of links", 100, 10, links),
    ("calibrate: GPUs in a row", 64, 10, lambda n: links(20, n)),
    ("calibrate: rows of kernels", 4000, 10, kernels),
    ("calibrate: tables in a log", 5, 10, log),
    ("calibrate: runs", 80, 10, lambda n: runs("calibrate", n)),
    ("validate: runs", 100, 10, lambda n: runs("validate", n)),
    ("run: tokens", 400, 100, lambda n: command("run", f"{SMALL} workload.seq_len={n}")),
    ("run: batch", 1, 10, lambda n: command("run", f"{SMALL} workload.batch={n}")),
    ("run: heads", 4, 10, lambda n: command("run", f"{SMALL} model.heads={n}")),
    ("run: ranks", 8, 100, lambda n: command("run", f"{SMALL} ring.degree={n}")),
]


def cost_of(arguments):
    """Seconds and MiB. GNU time starts it, since a child of Python would count Python's memory as its own."""
    call = ["/usr/bin/time", "-o", "used", "-f", "%U %S %M", PROGRAM, *arguments, "--format=json"]
    done = subprocess.run(call, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    user, system, kib = map(float, Path("used").read_text().split())
    return user + system, kib / 1024


def least_cost_of(arguments):
    """Others on the machine only ever add time."""
    return min(cost_of(arguments) for _ in range(3))


def ratio(usual, tenfold, idle, least):
    """Below `least` there is nothing to measure."""
    return f"{max(tenfold - idle, least) / max(usual - idle, least):6.1f}x ({usual:6.2f} to {tenfold:6.2f})"


def main():
    idle = least_cost_of(command("predict"))
    print(f"{'at ten times the':32} {'usual':>9}  job grows  {'time (seconds)':>26}  {'memory (MiB)':>26}")
    for name, usual, needed, arguments_for in CASES:
        if sys.argv[1:] and sys.argv[1] not in name:
            continue
        small, large = least_cost_of(arguments_for(usual)), least_cost_of(arguments_for(10 * usual))
        times, memories = ratio(small[0], large[0], idle[0], 0.02), ratio(small[1], large[1], idle[1], 1)
        print(f"{name:32} {usual:9,} {needed:9}x  {times}  {memories}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
