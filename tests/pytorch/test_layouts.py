"""Layouts on several processes, against fp64 attention and against the bytes that `predict` gives."""

import contextlib
import random
import tomllib

import pytest
import torch
from stand_ins import gpu_path
from support import (
    JOB,
    SEED,
    TRIES_FACTOR,
    dense_mask,
    error_of,
    in_group,
    random_inputs,
    random_job,
    reference,
    run_case,
)

import seqplan
from seqplan.torch import ContextParallel
from seqplan.torch._job import is_layout_key
from seqplan.torch._operators import Flash


def random_jobs(size, count, seed):
    draw, jobs = random.Random(seed), []
    while len(jobs) < count * TRIES_FACTOR:
        job = random_job(draw, size)
        with contextlib.suppress(seqplan.InputError):
            jobs.append((job, seqplan.predict(job).attention))
    return jobs


def require_agreement(size, jobs, tolerance=1e-5, context=contextlib.nullcontext):
    def run(_):
        results = []
        with context():
            for job, _ in jobs:
                try:
                    results.append(run_case(ContextParallel(job), job, backward="workload.pass" not in job))
                except Exception as error:
                    error.add_note(str(job))
                    raise
        return results

    for (job, predicted), *of_ranks in zip(jobs, *in_group(size, run), strict=True):
        error, *sent = map(max, zip(*of_ranks, strict=True))
        assert error < tolerance, job
        assert sent == [predicted.forward.sent_bytes, predicted.backward.sent_bytes], job


@pytest.mark.parametrize(("size", "count"), [(1, 10), (2, 40), (3, 25), (4, 60)])
def test_random_layouts_and_masks(size, count):
    require_agreement(size, random_jobs(size, count, SEED))


def test_the_gpu_path_with_stand_ins_for_kernels_and_streams():
    require_agreement(4, random_jobs(4, 25, SEED + 1), context=lambda: gpu_path(Flash("fa2")))


@pytest.mark.parametrize(
    ("tolerance", "dtypes"),
    [
        (2e-2, {"workload.dtype": "bf16"}),
        (3e-3, {"workload.dtype": "fp16", "ring.grad_dtype": "workload"}),
        (0.15, {"workload.dtype": "bf16", "ulysses.wire_dtype": "fp8"}),
    ],
)
def test_narrow_dtypes(tolerance, dtypes):
    job = JOB | {"ulysses.degree": 2, "workload.batch": 2, "model.head_dim": 7} | dtypes
    inner = [{"ring.degree": 2}, {"ring.degree": 2, "ring.exchange": "all-gather"}, {"tiling.degree": 2}]
    require_agreement(4, [(job | each, seqplan.predict(job | each).attention) for each in inner], tolerance)


MODEL = {"model.layers": 2, "model.hidden": 32, "model.ffn": 64, "model.vocab": 64, "workload.cached_tokens": 21}


def test_inference_on_a_cache():
    prefill = JOB | MODEL | {"workload.kind": "prefill", "workload.seq_len": 10, "ring.degree": 2}
    gathers = prefill | {"ring.exchange": "all-gather", "software.replicates_cache": True}
    decode = {"workload.kind": "decode", "workload.seq_len": 1}
    jobs = [prefill, gathers, prefill | decode, gathers | decode | {"software.repeats_decode": True}]
    narrow = prefill | {"workload.dtype": "bf16", "workload.kv_dtype": "fp8"}
    for *errors, narrow_error in in_group(
        2, lambda _: [run_case(ContextParallel(job), job, backward=False)[0] for job in [*jobs, narrow]]
    ):
        assert max(errors) < 1e-5
        assert 1e-3 < narrow_error < 0.1


def test_decode_context_parallelism_takes_each_ranks_own_heads():
    job = JOB | MODEL | {"model.kv_heads": 1, "parallel.tp": 2, "parallel.dcp": 2}
    jobs = [
        job | {"workload.kind": kind, "workload.seq_len": length, "parallel.dcp_merge": merge}
        for kind, length in [("decode", 1), ("prefill", 5)]
        for merge in ("reduce-scatter", "all-to-all")
    ]

    def error(job, rank):
        cp, (q, k, v, d_o) = ContextParallel(job), random_inputs(job)
        own = slice(2 * rank, 2 * rank + 2)
        out = cp.attention(q[:, :, own], cp.shard(k), cp.shard(v))
        return error_of([out], [reference(q, k, v, d_o, dense_mask(job))[0][:, :, own]])

    assert torch.tensor(in_group(2, lambda rank: [error(job, rank) for job in jobs])).max() < 1e-5


def test_a_launch_gives_back_the_layout_that_was_priced():
    compared = 0
    for job, _ in random_jobs(4, 30, SEED + 2):
        step = {
            key: value for key, value in (MODEL | job).items() if key not in ("workload.pass", "workload.cached_tokens")
        }
        step["software.preset"] = "seqplan-torch"
        step["workload.kind"] = "prefill" if job.get("ring.exchange") == "pass-q" else "training"
        try:
            priced = seqplan.predict(step)
        except seqplan.InputError:
            continue
        bare = {key: value for key, value in step.items() if not is_layout_key(key)}
        again = seqplan.predict(bare, tomllib.loads(priced.launch.files["layout.toml"]))
        assert (again.time_s, again.attention) == (priced.time_s, priced.attention), job
        compared += 1
    assert compared >= 10
