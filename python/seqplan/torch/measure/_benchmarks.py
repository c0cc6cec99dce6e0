"""The list of benchmarks, which the seqplan program makes, and what PyTorch cannot time of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import activate_flash_attention_impl

from seqplan import InputError
from seqplan._request import Request
from seqplan.torch._job import PRESET
from seqplan.torch._kernels import Kernel, active_flash, kernel_for, plain_tile
from seqplan.torch._operators import Cudnn, Unfused
from seqplan.torch._tiles import Call

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "fp8": torch.float8_e4m3fn}

# As many as seqplan-gpu times.
_GEMMS_IN_A_ROW = 10


@dataclass
class Benchmark:
    """A row of a file, without its time. That is the time of one of `calls` calls in a row."""

    file: str
    cells: dict[str, str]
    time_column: str
    calls: int
    tokens: int

    def count(self, column: str) -> int:
        return int(self.cells[column])

    def __str__(self) -> str:
        return ",".join(self.cells.values())


@dataclass
class Listing:
    """The benchmarks in their order, and the attention that the scenario describes."""

    heads: int
    kv_heads: int
    head_dim: int
    v_head_dim: int
    dtype: str
    kernel: str
    kernel_is_given: bool
    notes: list[str]
    benchmarks: list[Benchmark]


def hardware_of(device: torch.device, ranks: int, nodes: int) -> dict[str, Any]:
    if device.type == "cpu":
        if nodes > 1:
            raise InputError("--device cpu measures one node")
        return {"ranks": ranks}
    gpu = torch.cuda.get_device_properties(device)
    return {
        "ranks": ranks,
        "nodes": nodes,
        "name": gpu.name,
        "sms": gpu.multi_processor_count,
        "sm_version": 10 * gpu.major + gpu.minor,
        "memory_bytes": gpu.total_memory,
    }


def list_benchmarks(scenario: str, settings: Sequence[str], device_kind: str, hardware: dict[str, Any]) -> Listing:
    request = Request("measure", None, device=device_kind, list_for=json.dumps(hardware), output=".")
    for setting in settings:
        request.add_flags(set=setting)
    request.add_scenario(scenario)
    fields = json.loads(request.send(for_people=False).json)
    del fields["format"]
    return Listing(**fields | {"benchmarks": [Benchmark(**each) for each in fields["benchmarks"]]})


def kernel_of(listing: Listing, device: torch.device) -> Kernel:
    """The scenario's kernel. Where that is only a default that PyTorch does not bring, it is PyTorch's own."""
    name = listing.kernel if listing.kernel_is_given or listing.kernel == "cudnn" else None
    if device.type == "cuda" and name in ("fa3", "fa4"):
        try:
            activate_flash_attention_impl(name.upper())
        except (ImportError, RuntimeError) as error:
            raise InputError(f"software.kernel is {name}, which PyTorch cannot load: {error}") from error
    return kernel_for(device, DTYPES[listing.dtype], max(listing.head_dim, listing.v_head_dim), name)


def adapt(listing: Listing, kernel: Kernel, device: torch.device) -> None:
    """Names the software and kernel in the rows. Drops, with a note, those whose time would not mean what they say."""
    reasons = [_reason_to_drop(benchmark, kernel, device) for benchmark in listing.benchmarks]
    listing.benchmarks = [each for each, reason in zip(listing.benchmarks, reasons, strict=True) if not reason]
    listing.notes += dict.fromkeys(filter(None, reasons))
    for benchmark in listing.benchmarks:
        if benchmark.file == "runs.csv":
            benchmark.cells["software.preset"] = PRESET
    if device.type == "cpu":
        return
    for benchmark in listing.benchmarks:
        if benchmark.file == "attention.csv":
            benchmark.cells["kernel"] = active_flash() if _leaves_cudnn(benchmark, kernel) else kernel.name
        elif benchmark.file == "runs.csv":
            benchmark.cells["software.kernel"] = kernel.name
        elif benchmark.file == "matmuls.csv":
            benchmark.calls = _GEMMS_IN_A_ROW
    if kernel.name != listing.kernel and not isinstance(kernel, Unfused):
        listing.notes.append(
            f"PyTorch ran {kernel.name}, and the scenario's default is {listing.kernel}. Set software.kernel to the "
            "kernel of your job, both here and where you use these files."
        )


def _reason_to_drop(benchmark: Benchmark, kernel: Kernel, device: torch.device) -> str | None:
    if benchmark.cells.get("op") == "reduce_scatter" and device.type == "cpu":
        return "Reduce-scatter is left out, since gloo runs it as an all-reduce."
    if benchmark.cells.get("elementwise") in ("merge", "quantise"):
        return "Merging and quantising are left out of copies.csv, since each takes PyTorch several kernels."
    if isinstance(kernel, Unfused) and benchmark.file in ("attention.csv", "overlap.csv", "runs.csv"):
        return "Attention is left out, since PyTorch has no fused kernel for heads of this size."
    # Decoding has one table in a profile, whichever kernel ran it.
    if benchmark.file == "attention.csv" and benchmark.count("seq_q") > 1 and _leaves_cudnn(benchmark, kernel):
        return "Attention of a few queries over a long cache is left out, since PyTorch does not give it to cuDNN."
    return None


def _leaves_cudnn(benchmark: Benchmark, kernel: Kernel) -> bool:
    tile = plain_tile(benchmark.count("seq_q"), benchmark.count("seq_kv"), benchmark.cells["causal"] == "true")
    return isinstance(kernel, Cudnn) and not kernel._takes(Call([tile], torch.device("cpu")))
