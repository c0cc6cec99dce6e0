"""Predicts the time, memory and cost of splitting long sequences over GPUs.

>>> job = {"model.preset": "llama-3.1-8b", "cluster.preset": "dgx-h100"}
>>> job["workload"] = {"kind": "attention", "seq_len": "128k"}
>>> best = seqplan.plan(job).plans[0]
>>> seqplan.predict(job, best.settings).time_s
"""

from seqplan._commands import calibrate, compare, plan, predict, sweep, validate
from seqplan._core import InputError
from seqplan._core import version as __version__
from seqplan._request import Scenario, Settings
from seqplan._result import Fields, Result

__all__ = [
    "Fields",
    "InputError",
    "Result",
    "Scenario",
    "Settings",
    "__version__",
    "calibrate",
    "compare",
    "plan",
    "predict",
    "sweep",
    "validate",
]
