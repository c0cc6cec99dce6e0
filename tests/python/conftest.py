import subprocess
import sys
import textwrap

import pytest

# 4 heads x 4,000 x 4,000 pairs x 4 x 125 FLOPs at 1 TFLOP/s take 32 ms on one GPU.
ROUND_NUMBERS = {
    "model": {"heads": 4, "head_dim": 125},
    "workload": {"kind": "attention", "pass": "forward", "seq_len": 4000},
    "mask.causal": False,
    "cluster.preset": "dgx-h100",
    "gpu.peak": "1 TFLOP/s",
    "intranode.bandwidth": "1 GB/s",
    "software.preset": "ideal",
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job():
    return dict(ROUND_NUMBERS)


@pytest.fixture
def program():
    return lambda *words: subprocess.run([sys.executable, "-m", "seqplan", *words], capture_output=True, text=True)


@pytest.fixture
def starter(tmp_path, program):
    path = tmp_path / "job.toml"
    path.write_text(program("init").stdout)
    return path


@pytest.fixture
def python():
    """Runs code in an interpreter of its own, with `seqplan` and `job` at hand."""

    def run(code):
        script = f"import seqplan\njob = {ROUND_NUMBERS!r}\n{textwrap.dedent(code)}"
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)

    return run
