"""The native code leaves the interpreter in charge. Most of these could end a process, so they get their own."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import seqplan

# Hours of work, unless it is stopped.
LARGE_RING = {"ring.degree": 256, "cluster.nodes": 32, "workload.seq_len": "1M"}
ENDLESS = f"seqplan.sweep(job, {{'workload.batch': '1..9000+1'}}, {LARGE_RING}, engine='event')"

# CBC is in play for a tiling's exact solver.
EXACT_TILING = {"tiling.degree": 2, "tiling.solver": "ilp", "tiling.objective": "traffic", "tiling.steps": 0}
EXACT_TILING["mask.blocks"] = ["1101", "0110", "1011", "1101"]


def outcome(process):
    return process.returncode, process.stdout, process.stderr


def test_threads_get_their_own_answers(job):
    def sent_and_time(length):
        result = seqplan.predict(job, {"workload.seq_len": length, "ulysses.degree": 2}, engine="event")
        return [result.attention.forward.sent_bytes, result.time_s]

    lengths = range(100, 4100, 100)
    with ThreadPoolExecutor(8) as pool:
        for length, answer in zip(lengths, pool.map(sent_and_time, lengths), strict=True):
            assert answer == pytest.approx([1000 * length, 1e-9 * length**2 + 1e-6 * length])


@pytest.mark.parametrize("layout", [{"ring.degree": 2}, EXACT_TILING], ids=["SimGrid", "CBC"])
def test_no_handler_is_replaced_even_for_a_moment(python, layout):
    # To ignore a signal is to discard it if it is pending. So SIGINT is ignored and left pending, and any library
    # that set a handler and then put the old one back would lose it.
    process = python(f"""
        import signal
        numbers = {{signal.SIGINT, signal.SIGSEGV, signal.SIGBUS}}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
            signal.raise_signal(number)
        seqplan.predict(job, {layout}, engine="event")
        print(signal.sigpending() == numbers)
        """)
    assert outcome(process) == (0, "True\n", "")


def test_ctrl_c_raises_and_the_work_ends(python):
    process = python(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {ENDLESS}
        except KeyboardInterrupt:
            for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
                thread.join()
            print(seqplan.predict(job, {{"ring.degree": 2}}, engine="event").gpus)
        """)
    assert outcome(process) == (0, "2\n", "")


def test_python_can_exit_while_a_daemon_thread_is_in_a_call(python):
    process = python(f"""
        import threading, time
        threading.Thread(target=lambda: {ENDLESS}, daemon=True).start()
        time.sleep(0.3)
        """)
    assert outcome(process) == (0, "", "")


def test_an_abort_in_simgrid_becomes_an_exception(python):
    # SimGrid aborts when a process that has an engine already asks for another.
    process = python("""
        import ctypes
        core = ctypes.CDLL(seqplan._core.__file__)
        core.simgrid_init(ctypes.byref(ctypes.c_int(1)), (ctypes.c_char_p * 2)(b"other", None))
        for attempt in range(2):
            try:
                seqplan.predict(job, {"ring.degree": 2}, engine="event")
            except RuntimeError as error:
                print(error)
        """)
    assert process.returncode == 0
    assert process.stdout == "SimGrid or CBC aborted. Restart Python before you call seqplan again\n" * 2


def test_forked_workers_can_call(python):
    process = python("""
        import multiprocessing
        def gpus(degree):
            return seqplan.predict(job, {"ring.degree": degree}, engine="event")
        gpus(2)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print([result.gpus for result in pool.map(gpus, [2, 4])])
        """)
    assert (process.returncode, process.stdout) == (0, "[2, 4]\n")


def test_a_child_forked_during_a_call_raises_and_does_not_hang(python):
    process = python("""
        import os, threading
        os.mkfifo("job.toml")
        threading.Thread(target=seqplan.predict, args=["job.toml"], daemon=True).start()
        # This returns once the call is reading its scenario.
        with open("job.toml", "w"):
            if os.fork() == 0:
                try:
                    seqplan.predict(job)
                except RuntimeError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
        """)
    assert "forked during a call" in process.stdout


def test_ctrl_c_ends_the_command(tmp_path):
    os.mkfifo("job.toml")
    with subprocess.Popen(
        [sys.executable, "-m", "seqplan", "predict", "job.toml"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
    ) as process:
        # This returns once the command is reading its scenario.
        with (tmp_path / "job.toml").open("w"):
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == -signal.SIGINT
