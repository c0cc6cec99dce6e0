"""terminal_test.py SEQPLAN: colour, wrapping, progress and signals, which need a real process and a terminal."""

import json
import os
import pty
import re
import resource
import select
import signal
import subprocess
import sys
import tempfile
import termios
import time
import unittest
from pathlib import Path

SCENARIOS = Path(__file__).resolve().parent.parent.parent / "scenarios"
SMALL = [SCENARIOS / "cpu-check.toml", "--set", "workload.seq_len=64"]
ERASE = "\r\x1b[K"
PATIENCE_S = 120
# Minutes of work in CBC.
SOLVING = ["predict", SCENARIOS / "sparse-tiling.toml", "--set=tiling.solver=ilp", "--set=tiling.time_limit=300 s"]

GPU = {"format": 1, "gpus": 8, "name": "none", "sms": 1, "sm_version": 90, "memory_bytes": 1, "versions": {}}


def default_signals():
    """A test that is started in the background inherits an ignored SIGINT."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def has_content(path):
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].startswith("Z")
    except OSError:
        return True


class Terminal(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.inputs = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.earlier = self.folder / "earlier"
        # A blank file may be replaced by any kind of output.
        self.earlier.write_text("\n")

    def start(self, arguments, variables=(), **how):
        environment = {"TERM": "xterm", "TMPDIR": str(self.folder), "PATH": os.environ["PATH"], **dict(variables)}
        how = {"preexec_fn": default_signals, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **how}
        process = self.enterContext(subprocess.Popen([SEQPLAN, *arguments], env=environment, **how))
        self.addCleanup(process.kill)
        return process

    def start_on_terminal(self, arguments, variables=(), columns=80):
        self.screen, theirs = pty.openpty()
        self.addCleanup(os.close, self.screen)
        termios.tcsetwinsize(theirs, (24, columns))

        def log_in():
            default_signals()
            os.login_tty(0)

        process = self.start(arguments, variables, stdin=theirs, stdout=theirs, stderr=theirs, preexec_fn=log_in)
        os.close(theirs)
        return process

    def read_screen(self, until=None):
        """Up to a match of the pattern, or else to the program's end."""
        text = b""
        while until is None or not re.search(until, text.decode(errors="ignore")):
            self.assertTrue(select.select([self.screen], [], [], PATIENCE_S)[0])
            try:
                text += os.read(self.screen, 1 << 16)
            except OSError:
                self.assertIsNone(until, text)
                break
        return text.decode().replace("\r\n", "\n")

    def result_on_terminal(self, variables=(), columns=80):
        process = self.start_on_terminal(["predict", *SMALL], variables, columns)
        text = self.read_screen().split(ERASE)[-1]
        self.assertEqual(process.wait(), 0)
        return text

    def many_runs(self):
        """Minutes of work in SimGrid, in small pieces."""
        runs = self.inputs / "runs.csv"
        runs.write_text("ring.degree,time_ms\n" + "64,1000\n" * 1000)
        return ["validate", SCENARIOS / "llama-70b-1m-attention.toml", runs, "--engine=event", "--report", self.earlier]

    def gpu_program(self, script):
        program = self.inputs / "seqplan-gpu"
        program.write_text(f"#!/bin/sh\ncase $1 in --describe) echo '{json.dumps(GPU)}' >&3; exit;; esac\n{script}\n")
        program.chmod(0o755)
        return {"SEQPLAN_GPU": str(program)}

    def check_nothing_changed(self):
        self.assertEqual(list(self.folder.iterdir()), [self.earlier])
        self.assertEqual(self.earlier.read_text(), "\n")

    def test_colour_only_on_a_terminal_that_wants_it(self):
        coloured = self.result_on_terminal()
        plain = self.result_on_terminal({"NO_COLOR": "1"})
        self.assertIn("\x1b[", coloured)
        self.assertEqual(re.sub(r"\x1b\[[\d;]*m", "", coloured), plain)
        self.assertEqual(self.result_on_terminal({"NO_COLOR": ""}), coloured)
        piped = subprocess.check_output([SEQPLAN, "predict", *SMALL], encoding="utf-8")
        self.assertNotIn("\x1b", piped)
        self.assertEqual(self.result_on_terminal({"TERM": "dumb"}), piped)

    def test_lines_fit_the_terminal(self):
        for columns in (64, 80):
            text = self.result_on_terminal({"NO_COLOR": "1"}, columns)
            self.assertEqual([line for line in text.split("\n") if len(line) > columns], [])

    def test_ctrl_c_in_the_solver_and_in_the_simulator(self):
        solving = [*SOLVING, "--report", self.earlier]
        for arguments, progress in ((solving, r"\(2 s\)"), (self.many_runs(), r"runs: [\d,]+ of 1,000 \(\d+ s\)")):
            with self.subTest(arguments[0]):
                process = self.start_on_terminal(arguments)
                text = self.read_screen(until=progress)
                os.write(self.screen, b"\x03")
                text += self.read_screen()
                self.assertEqual(process.wait(), -signal.SIGINT)
                self.assertNotIn("\n", text)
                self.assertIn(text.split(ERASE)[-1], ("", "^C"))
                self.check_nothing_changed()

    def test_progress_in_a_log_is_plain(self):
        process = self.start(self.many_runs())
        self.assertRegex(process.stderr.readline(), rb"^Predicting the runs: [\d,]+ of 1,000 \(\d+ s\)\n$")
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.check_nothing_changed()

    def test_signals_remove_staged_files(self):
        # It waits for the pipe's reader, with the trace staged.
        pipe = self.inputs / "pipe"
        os.mkfifo(pipe)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            with self.subTest(number):
                process = self.start(["predict", *SMALL, "--trace", self.earlier, "--report", pipe])
                wait_until(lambda: any(map(has_content, self.folder.glob("earlier.*.partial"))))
                process.send_signal(number)
                self.assertEqual(process.wait(), -number)
                self.assertEqual(process.stderr.read(), b"")
                self.check_nothing_changed()

    def test_an_ignored_signal_stays_ignored(self):
        process = self.start(self.many_runs(), preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        process.stderr.readline()
        process.send_signal(signal.SIGHUP)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)

    def test_gpu_processes_and_their_folder_end_with_it(self):
        variables = self.gpu_program("echo $$; exec sleep 1000")
        process = self.start(["run", *SMALL, "--device=cuda", "--report", self.earlier], variables)
        ranks = []
        while len(ranks) < 6:
            line = process.stderr.readline()
            self.assertTrue(line)
            ranks += [int(line)] if line.strip().isdigit() else []
        self.assertIn("SigBlk:\t0000000000000000", Path(f"/proc/{ranks[0]}/status").read_text())
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        wait_until(lambda: all(map(has_ended, ranks)))
        self.check_nothing_changed()

    def test_a_failed_check_writes_its_page_and_no_other_file(self):
        one_rank = [*SMALL, "--set=ring.degree=1", "--set=ulysses.degree=1"]
        good = json.loads(subprocess.check_output([SEQPLAN, "run", *one_rank, "--format=json"]))
        spans = [[[each["start_s"], each["start_s"] + each["time_s"]] for each in good["operations"]]]
        wrong = {"ok": False, "failures": ["o is wrong"], "error": {"o": 1}, "times_s": [1], "spans_s": spans}
        variables = self.gpu_program(f"echo '{json.dumps(good | wrong | {'notes': [], 'host_s': 1})}' >&3; exit 1")
        page = self.inputs / "page.html"
        process = self.start(["run", *one_rank, "--device=cuda", "--trace", self.earlier, "--report", page], variables)
        self.assertEqual(process.wait(), 1)
        self.assertRegex(page.read_text(), r"<h1[^>]*>FAILED(.|\n)*o is wrong")
        self.check_nothing_changed()

    def test_a_closed_pipe_ends_it_silently(self):
        reading, writing = os.pipe()
        os.close(reading)
        process = self.start(["predict", *SMALL, "--report", self.earlier], stdout=writing)
        os.close(writing)
        self.assertEqual(process.wait(), -signal.SIGPIPE)
        self.assertEqual(process.stderr.read(), b"")
        self.check_nothing_changed()

    def test_a_full_disk_is_an_error(self):
        arguments = ["predict", *SMALL, "--report", self.earlier]
        process = self.start(arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
        self.assertIn(b"earlier: cannot write it: File too large", process.stderr.read())
        self.assertEqual(process.wait(), 1)
        for words in (arguments, ["--help"]):
            process = self.start(words, stdout=self.enterContext(Path("/dev/full").open("wb")))
            self.assertIn(b"cannot write to standard output", process.stderr.read())
            self.assertEqual(process.wait(), 1)
        self.check_nothing_changed()

    def test_the_file_behind_stdout_is_not_replaced(self):
        log = self.enterContext(self.earlier.open("ab"))
        process = self.start(["predict", *SMALL, "--trace", "/dev/stdout"], stdout=log)
        self.assertIn(b"own text goes to that file", process.stderr.read())
        self.assertEqual(process.wait(), 2)
        self.check_nothing_changed()


if __name__ == "__main__":
    SEQPLAN = Path(sys.argv[1]).resolve()
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
