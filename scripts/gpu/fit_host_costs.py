#!/usr/bin/env python3
"""Fits the host's cost of a call and of a message to the CSV of host_times.py, by least squares on relative errors."""

import argparse

import numpy as np

PRESETS = {"gpu_us": "seqplan", "torch_us": "seqplan-torch"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=argparse.FileType(encoding="utf-8-sig"))
    rows = np.genfromtxt([line for line in parser.parse_args().times if line[0] != "#"], delimiter=",", names=True)
    counts = np.column_stack([rows["calls"], rows["messages"]])
    for column, preset in PRESETS.items():
        relative = counts / rows[column][:, None]
        costs = np.linalg.lstsq(relative, np.ones(len(rows)), rcond=None)[0]
        if costs[1] < 0:  # too small to show
            costs = np.array([relative[:, 0].sum() / (relative[:, 0] ** 2).sum(), 0])
        error = np.median(abs(relative @ costs - 1))
        print(f"{preset}: {costs[0]:.1f} us a call, {costs[1]:.1f} us a message, median error {error:.0%}")


if __name__ == "__main__":
    main()
