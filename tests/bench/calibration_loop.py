#!/usr/bin/env python3
"""Measures the CPU device, calibrates, and then predicts and runs two-rank schedules that were not in the fit."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCENARIO = ROOT / "scenarios" / "cpu-check.toml"
TARGET = 0.15
# `measure` runs plain zigzag rings and plain Ulysses, at other lengths.
LAYOUTS = [
    "ring.degree=2",
    "ring.degree=2 ring.layout=contiguous",
    "ring.degree=2 ring.layout=striped",
    "ring.degree=2 ring.exchange=all-gather",
    "ring.degree=2 mask.causal=false",
    "ulysses.degree=2 ulysses.chunks=2",
    "ulysses.degree=2 mask.window=400",
]


def seqplan(command, *arguments, settings=""):
    flags = [part for setting in f"ring.degree=1 ulysses.degree=1 {settings}".split() for part in ("--set", setting)]
    call = [ROOT / "build" / "seqplan", command, SCENARIO, *arguments, *flags, "--format", "json"]
    done = subprocess.run(call, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def main():
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        measured, profile = Path(folder, "measured"), Path(folder, "profile.toml")
        seqplan("measure", "--device", "cpu", "-o", measured, "--seconds", "120")
        seqplan("calibrate", measured, "-o", profile)
        for layout in LAYOUTS:
            for job in ("workload.seq_len=700 workload.pass=both", "workload.seq_len=1500 workload.pass=forward"):
                settings = f"{layout} {job}"
                predicted = seqplan("predict", "--calibration", profile, settings=settings)["time_s"]
                ran = seqplan("run", "--device", "cpu", "--repeats", "7", settings=settings)["time_s"]
                errors.append(abs(predicted / ran - 1))
                print(f"{predicted / ran:6.2f} predicted over measured: {settings}")
    print(f"Calibrated CPU device, median error: {statistics.median(errors):.1%} (target: at most {TARGET:.0%})")


if __name__ == "__main__":
    main()
