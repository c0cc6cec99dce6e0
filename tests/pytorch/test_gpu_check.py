"""The stages of scripts/gpu-check that try seqplan.torch, on the CPU."""

import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from support import in_group

from seqplan.torch import ContextParallel
from seqplan.torch.measure._ranks import Ranks

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts" / "gpu"))
import torch_stages  # noqa: E402
import torch_training  # noqa: E402


def gpu_check(report, *flags):
    return subprocess.run([ROOT / "scripts" / "gpu-check", "-o", report, *flags], capture_output=True, text=True)


def test_the_stages_run_on_the_cpu_with_nothing_built(tmp_path):
    report = tmp_path / "report.txt"
    flags = ["--device", "cpu", "--python", sys.executable, "--sweep", "1", "--only", "kernels|speed|measure"]
    done = gpu_check(report, *flags, "--set", "model.heads=2", "--set", "model.kv_heads=1", "--set", "model.head_dim=8")
    details = report.read_text()
    verdicts = dict(re.findall(r"^(torch_\w+) +(\w+)", done.stdout, re.MULTILINE))
    # A busy CPU may miss the target, so only the verdict's logic is tested.
    is_quick = re.search(r"at 1,024 tokens: .* \(target 95%\): (met|MISSED)", details)[1] == "met"
    passed = dict.fromkeys(["torch_kernels", "torch_measure"], "passed")
    assert verdicts == passed | {"torch_speed": "passed" if is_quick else "FAILED"}, details
    assert done.returncode == (0 if is_quick else 1)
    assert "device cpu" in details.splitlines()[0] and "Measured on 2 x CPU thread" in details
    # Nine masks for each of four shapes, and a GEMM.
    assert details.count(": OK") == 9 * 4 + 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "torch", "--python", "false"], "false lacks PyTorch or seqplan"),
        (["--only", "cudnn", "--device", "cpu"], "--only matches none of: versions own_kernels"),
        (["--device", "tpu"], "--device takes cuda or cpu"),
    ],
)
def test_stages_that_were_asked_for_are_never_silently_skipped(flags, message, tmp_path):
    done = gpu_check(tmp_path / "report.txt", *flags)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("size", "scale", "passes"), [(1, None, True), (2, None, True), (4, None, True), (1, 0.13, False)]
)
def test_the_layouts_pass_unless_attention_is_wrong(size, scale, passes, monkeypatch):
    """The right scale is 0.125."""
    monkeypatch.setattr(torch_stages, "TOKENS", 250)
    attention = ContextParallel.attention

    def run(_):
        with mock.patch.object(dist, "init_process_group"):
            ranks = Ranks(torch.device("cpu"), 300)
        with mock.patch.object(ContextParallel, "attention", lambda *args: attention(*args, scale=scale)):
            comparisons = torch_stages.layouts(ROOT / "scenarios" / "gpu-check.toml", {"cluster.preset": "cpu"}, ranks)
            return [each.passed for each in comparisons]

    assert in_group(size, run)[0] == [passes] * (6 if size == 2 else 4)


@pytest.mark.parametrize(("scale", "passes"), [(0.125, True), (0.15, False)])
def test_the_training_passes_unless_attention_is_wrong(scale, passes, monkeypatch):
    monkeypatch.setattr(torch_training, "DOCUMENTS", [[30, 5, 29], [64]])
    attention = ContextParallel.attention

    def run(_):
        with mock.patch.object(dist, "init_process_group"):
            ranks = Ranks(torch.device("cpu"), 300)
        with mock.patch.object(ContextParallel, "attention", lambda *args: attention(*args[:4], scale=scale)):
            return [each.passed for each in torch_training.gradients(ranks)]

    assert in_group(4, run)[0] == [passes] * 2


def test_one_rank_must_reach_95_percent_of_the_bare_kernel():
    assert torch_stages.speed_verdict(0.1, 0.096) == (
        True,
        "100.0 ms against 96.0 ms, which is 96.0% (target 95%): met",
    )
    assert not torch_stages.speed_verdict(0.1, 0.094)[0]


def test_ranks_share_a_gpu_by_nccls_own_switch_where_it_has_one():
    assert torch_stages.variables_to_share_gpu((2, 30), 1)["NCCL_MULTI_RANK_GPU_ENABLE"] == "1"
    assert "NCCL_HOSTID" not in torch_stages.variables_to_share_gpu((2, 30), 1)
    assert len({torch_stages.variables_to_share_gpu((2, 29), rank)["NCCL_HOSTID"] for rank in range(2)}) == 2
