"""seqplan.torch.measure: a real launch over gloo, the work behind each row, and what a CPU can try of a GPU's path."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from stand_ins import gpu_operators
from support import Traffic, in_group
from torch.utils._python_dispatch import TorchDispatchMode

import seqplan
from seqplan import InputError, _program
from seqplan.torch._kernels import TiledAttention
from seqplan.torch._operators import Cpu, Cudnn, Flash, Unfused
from seqplan.torch.measure import _benchmarks, _ranks
from seqplan.torch.measure.__main__ import main, overrides_in
from seqplan.torch.measure._benchmarks import Benchmark, adapt, kernel_of, list_benchmarks
from seqplan.torch.measure._check import check_kernels
from seqplan.torch.measure._files import Recorder
from seqplan.torch.measure._work import Workshop

SCENARIOS = Path(__file__).resolve().parents[2] / "scenarios"
CPU_JOB, GPU_JOB = str(SCENARIOS / "cpu-check.toml"), str(SCENARIOS / "gpu-check.toml")
SMALL = ["model.heads=4", "model.kv_heads=2", "model.head_dim=8"]
FLAGS = [f"--set={setting}" for setting in SMALL]
CPU, GPU = torch.device("cpu"), torch.device("cuda")
H100 = {"ranks": 2, "nodes": 1, "name": "NVIDIA H100 80GB HBM3", "sms": 132, "sm_version": 90, "memory_bytes": 2**36}


def listing_on_gpus(*settings):
    return list_benchmarks(GPU_JOB, [*SMALL, *settings], "cuda", H100)


def rows_in(folder):
    return {file.name: list(csv.reader(file.read_text().splitlines())) for file in folder.iterdir()}


def test_torchrun_writes_the_programs_rows(tmp_path):
    ours, programs = tmp_path / "new" / "torch", tmp_path / "program"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "seqplan.torch.measure"]
    flags = [CPU_JOB, *FLAGS, "--device", "cpu", "--repeats", "1", "--format", "json"]
    done = subprocess.run(
        [*torchrun, *flags, "--seconds", "2", "--deadline", "300", "-o", ours],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    answer, files = json.loads(done.stdout), rows_in(ours)
    assert answer["files"] == [{"path": str(ours / name), "rows": len(files[name]) - 1} for name in sorted(files)]
    assert any("Reduce-scatter is left out" in note for note in answer["notes"])

    # However far it came, its rows are the first of the program's list, under the program's headers.
    listed = [
        each
        for each in list_benchmarks(CPU_JOB, SMALL, "cpu", {"ranks": 2}).benchmarks
        if not {"reduce_scatter", "merge"} & {*each.cells.values()}
    ][: sum(file["rows"] for file in answer["files"])]
    assert listed
    for name, (header, *rows) in files.items():
        software = {"software.preset": "seqplan-torch"} if name == "runs.csv" else {}
        assert [dict(zip(header, row[:-1], strict=False)) for row in rows] == [
            b.cells | software for b in listed if b.file == name
        ]
        assert all(float(row[-1]) > 0 for row in rows)
    own = subprocess.run([_program.PATH, "measure", *flags, "--seconds", "1", "-o", programs], capture_output=True)
    assert json.loads(own.stdout).keys() == answer.keys()
    assert all(files[name][0] == rows[0] for name, rows in rows_in(programs).items() if name in files)
    with pytest.raises(InputError, match="was timed on a CPU"):
        seqplan.calibrate(GPU_JOB, ours, output=tmp_path / "h100.toml")


def test_calibrate_reads_every_kind_of_file_that_is_recorded(tmp_path):
    # The times are made up, since `calibrate` rightly refuses those of a busy machine.
    seconds = {f"{name}.csv": 1e-3 for name in ("attention", "copies", "links", "matmuls")}
    seconds |= {"overlap.csv": 2e-3, "runs.csv": 5e-3}
    listed = list_benchmarks(CPU_JOB, SMALL, "cpu", {"ranks": 2}).benchmarks
    assert {each.file for each in listed} == seconds.keys()
    benchmarks = [each for name in seconds for each in [b for b in listed if b.file == name][:3]]
    recorder = Recorder(tmp_path / "measured", benchmarks)
    recorder.make_folder()
    for index, benchmark in enumerate(benchmarks):
        recorder.record(index, seconds[benchmark.file])

    fitted = seqplan.calibrate(CPU_JOB, tmp_path / "measured", overrides_in(SMALL), output=tmp_path / "cpu.toml")
    assert {Path(each.file).name: each.rows for each in fitted.inputs} == dict.fromkeys(seconds, 3)


def expected_work(cells):
    """The bytes that a rank sends in one call and the pairs that it computes, from the row's own cells."""
    number = {name: int(cell) for name, cell in cells.items() if cell.isdigit()}
    if "op" in cells:
        others = number["bytes"] // number["gpus"] * (number["gpus"] - 1)
        return {"sendrecv": number["bytes"], "pair_exchange": number["bytes"], "all_reduce": 0}.get(
            cells["op"], others
        ), 0
    if "running" in cells:
        sent, pairs = number["sent_bytes"], number["tokens"] ** 2 * number["heads"]
        return sent * (cells["running"] != "kernel"), pairs * (cells["running"] != "exchange")
    hidden = number["seq_q"] * (number["seq_q"] - 1) // 2 * (cells["causal"] == "true")
    return 0, (number["seq_q"] * number["seq_kv"] - hidden) * number["heads"]


class Counting(Cpu):
    """Counts the pairs of each pass."""

    def __init__(self):
        self.pairs = {"forward": 0, "backward": 0}

    def count(self, which, q, call):
        tile = call.tiles[0]
        diagonals = torch.tensor(tile.columns) - torch.tensor(tile.rows)[:, None]
        self.pairs[which] += q.shape[2] * int(
            ((diagonals >= tile.diagonals[0]) & (diagonals <= tile.diagonals[-1])).sum()
        )

    def forward(self, q, k, v, call, scale):
        self.count("forward", q, call)
        return super().forward(q, k, v, call, scale)

    def backward(self, tensors, call, scale):
        self.count("backward", tensors.q, call)
        return super().backward(tensors, call, scale)


class Operands(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append((operator._opname, args))
        return operator(*args, **(kwargs or {}))


def joined_ranks():
    with mock.patch.object(dist, "init_process_group"):
        return _ranks.Ranks(CPU, 300)


def test_each_row_of_links_overlap_and_runs_does_the_work_that_it_states():
    listing = list_benchmarks(CPU_JOB, SMALL, "cpu", {"ranks": 4})
    first = {
        name: [b for b in listing.benchmarks if b.file == name] for name in ("links.csv", "overlap.csv", "runs.csv")
    }
    benchmarks = first["links.csv"][:12] + first["overlap.csv"][:6] + first["runs.csv"][:6]
    assert len({(each.cells["op"], each.cells["gpus"]) for each in benchmarks[:12]}) == 12

    def run(rank):
        ranks, kernel, found = joined_ranks(), Counting(), []
        workshop = Workshop(ranks, listing, kernel, CPU_JOB, overrides_in(SMALL))
        for benchmark in benchmarks:
            ranks.first(members := workshop.members(benchmark))
            if rank < members:
                work, before = workshop.work_for(benchmark), kernel.pairs["forward"]
                with Traffic() as traffic, Operands() as operands:
                    work()
                summed = sum(args[0][0].nbytes for name, args in operands.calls if name == "allreduce_")
                found.append((traffic.sent, kernel.pairs["forward"] - before, summed))
        return found

    for benchmark, (sent, pairs, summed) in zip(benchmarks, in_group(4, run)[0], strict=True):
        if benchmark.file == "runs.csv":
            predicted = seqplan.predict(
                CPU_JOB, overrides_in(SMALL) | {k: v for k, v in benchmark.cells.items() if "." in k}
            )
            passes = ["forward", "backward"] if benchmark.cells["workload.pass"] == "both" else ["forward"]
            assert sent == sum(predicted.attention[name].sent_bytes for name in passes), benchmark
            continue
        assert (sent, pairs) == tuple(each * benchmark.calls for each in expected_work(benchmark.cells)), benchmark
        assert summed == (benchmark.count("bytes") * benchmark.calls if "all_reduce" in str(benchmark) else 0)


def test_each_row_of_a_gpus_kernels_does_the_work_that_it_states():
    listing = listing_on_gpus("model.v_head_dim=16")
    adapt(listing, Flash("fa2"), GPU)
    seen = set()
    for benchmark in listing.benchmarks:
        cells, kernel = benchmark.cells, Counting()
        is_small = benchmark.tokens <= 4096 and int(cells.get("m", 0)) <= 16
        kind = tuple(cells.get(name) for name in ("pass", "causal", "elementwise", "dtype", "n"))
        kind += (cells.get("seq_q") == cells.get("seq_kv"),)
        if benchmark.file not in ("attention.csv", "matmuls.csv", "copies.csv") or not is_small or kind in seen:
            continue
        seen.add(kind)
        benchmark.calls = 2
        work = Workshop(mock.Mock(device=CPU), listing, kernel, GPU_JOB, {}).work_for(benchmark)
        before = dict(kernel.pairs)
        with Operands() as operands:
            work()
        if benchmark.file == "attention.csv":
            done = {name: pairs - before[name] for name, pairs in kernel.pairs.items() if pairs > before[name]}
            assert done == {cells["pass"]: 2 * expected_work(cells)[1]}
        elif benchmark.file == "copies.csv":
            (name, (target, source)), _ = operands.calls
            assert source.nbytes + target.nbytes * (2 if name == "add_" else 1) == benchmark.count("traffic_bytes")
        else:
            (a, b, *_), _ = (args for name, args in operands.calls if name in ("mm", "_scaled_mm"))
            assert (*a.shape, *b.shape) == tuple(benchmark.count(side) for side in "mkkn")
            assert a.element_size() == {"bf16": 2, "fp8": 1}[cells["dtype"]]
    assert {"copy", "pack", "convert", "accumulate", "fp8", "backward"} <= {cell for kind in seen for cell in kind}


@pytest.mark.parametrize("kernel", [Cpu(), Flash("fa2"), Cudnn("cudnn"), Unfused()], ids=lambda kernel: kernel.name)
def test_the_check_passes_right_kernels(kernel):
    with gpu_operators():
        comparisons = check_kernels(listing_on_gpus(), kernel, CPU)
    assert [str(each) for each in comparisons if not each.passed] == []
    assert [each.subject for each in comparisons[-2:]] == ["a GEMM in bf16", "a GEMM in fp8"]


class WrongCorner(Flash):
    """Aligns a causal mask to the top left, as some kernels do."""

    def forward(self, q, k, v, call, scale):
        keys = q.shape[-3] if call.window == (-1, 0) and not call.is_varlen else k.shape[-3]
        return super().forward(q, k[..., :keys, :, :], v[..., :keys, :, :], call, scale)


class WrongGradient(Cpu):
    def backward(self, tensors, call, scale):
        dq, dk, dv = super().backward(tensors, call, scale)
        dk[:, 0] = torch.nan
        return dq, dk, dv


def test_the_check_names_the_masks_under_which_a_kernel_is_wrong():
    listing = listing_on_gpus()

    def wrong(kernel):
        return [each.subject.partition(", ")[2] for each in check_kernels(listing, kernel, CPU) if not each.passed]

    with gpu_operators():
        assert wrong(WrongCorner("fa2")) == ["causal over cached keys", "a window with more queries than keys"]
    assert len(wrong(WrongGradient())) == 9

    forward = TiledAttention.forward

    def with_zero_for_no_key(*args):
        o, lse = forward(*args)
        return o, lse.nan_to_num(neginf=0)

    with mock.patch.object(TiledAttention, "forward", with_zero_for_no_key):
        assert {"causal with rows that see no key", "documents with padding between them"} <= {*wrong(Cpu())}
        assert "causal" not in wrong(Cpu())


def test_a_wrong_kernel_on_one_rank_stops_all_before_anything_is_written(tmp_path):
    def run(rank):
        kernel = WrongGradient() if rank == 1 else Cpu()
        with (
            mock.patch.object(dist, "init_process_group"),
            mock.patch.object(_benchmarks, "kernel_for", lambda *_: kernel),
        ):
            return main([CPU_JOB, *FLAGS, "--device", "cpu", "-o", str(tmp_path / "out")])

    assert in_group(2, run) == [1, 1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([CPU_JOB, "--device", "cpu"], "attention.csv exists already"),
        ([GPU_JOB, "--device", "cpu"], "would time the CPU"),
        ([GPU_JOB], "sees no GPU"),
        ([CPU_JOB, "--device", "cpu", "--set", "model.haeds=4"], "model.heads"),
        (["absent.toml", "--device", "cpu"], "absent.toml"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    (tmp_path / "attention.csv").write_text("mine")

    def run(_):
        with mock.patch.object(dist, "init_process_group"), mock.patch.object(sys, "stderr") as errors:
            status = main([*arguments, *FLAGS, "-o", str(tmp_path)])
            return status, "".join(call.args[0] for call in errors.write.mock_calls)

    status, said = in_group(1, run)[0]
    assert status == 2 and message in said
    assert rows_in(tmp_path) == {"attention.csv": [["mine"]]}


def test_a_file_that_appears_meanwhile_is_kept_and_so_are_the_rows_before_it(tmp_path):
    benchmarks = [Benchmark("a.csv", {"x": "1"}, "time_us", 1, 0), Benchmark("b.csv", {"y": "2"}, "time_ms", 1, 0)]
    recorder = Recorder(tmp_path, [*benchmarks, benchmarks[0]])
    recorder.make_folder()
    recorder.record(0, 0.25)
    recorder.record(2, 1.5e-6)
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(InputError, match="cannot write to"):
        recorder.record(1, 1)
    assert rows_in(tmp_path) == {"a.csv": [["x", "time_us"], ["1", "250000"], ["1", "1.5"]], "b.csv": [["mine"]]}


def test_rows_name_the_kernel_that_ran():
    def kernels_in(listing, kernel):
        adapt(listing, kernel, GPU)
        named = (
            (b.cells.get("kernel") or b.cells.get("software.kernel"), b.cells.get("seq_q")) for b in listing.benchmarks
        )
        return {(name, "decode" if queries == "1" else "other") for name, queries in named if name}

    listing = listing_on_gpus()
    assert kernels_in(listing, kernel_of(listing, GPU)) == {("cudnn", "other"), ("fa2", "decode")}
    assert any("reduce_scatter" in str(each) for each in listing.benchmarks)
    listing = listing_on_gpus("software.kernel=fa2")
    assert kernels_in(listing, kernel_of(listing, GPU)) == {("fa2", "other"), ("fa2", "decode")}
    listing = listing_on_gpus("model.head_dim=512")
    assert kernels_in(listing, kernel_of(listing, GPU)) == set()
    with pytest.raises(InputError, match="fa3, which PyTorch cannot load"):
        kernel_of(listing_on_gpus("software.kernel=fa3"), GPU)


def test_a_run_takes_as_long_as_its_slowest_rank():
    assert _ranks.median_of_slowest([[1, 9, 2], [4, 1, 1], []]) == 4


@pytest.mark.parametrize(
    ("with_host", "repeat"),
    [(False, "pause align event work event sync"), (True, "align sync event work event sync")],
)
def test_a_gpu_is_timed_by_events_after_a_warm_up_with_the_ranks_aligned(with_host, repeat):
    log = []

    def logs(word):
        return lambda *_, **__: log.append(word)

    event = mock.Mock(record=logs("event"), elapsed_time=lambda _: 250.0)
    ranks = mock.Mock(device=GPU)
    with (
        mock.patch.multiple(torch.cuda, Event=lambda **_: event, synchronize=logs("sync"), _sleep=logs("pause")),
        mock.patch.object(dist, "all_reduce", logs("align")),
        mock.patch.object(torch, "zeros"),
    ):
        assert _ranks.Ranks.times_of(ranks, logs("work"), 2, 3, with_host=with_host) == [0.25] * 3
    assert log == ["work", "sync"] * 2 + repeat.split() * 3


def test_ranks_that_would_share_a_gpu_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    with pytest.raises(InputError, match="4 ranks for 2 GPUs"):
        _ranks.own_device("cuda")


def test_settings_are_toml_or_bare_strings():
    settings = ["a.b=64k", "a.c = 3", 'a.d=[1, "2k"]', "e={f = true}", "a.c=4"]
    assert overrides_in(settings) == {"a.b": "64k", "a.c": 4, "a.d": [1, "2k"], "e.f": True}
