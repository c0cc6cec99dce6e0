"""Runs each command on a thread of its own, so that the caller's thread waits in Python, where signals reach it."""

import atexit
import os
import threading
from concurrent.futures import Future, wait

from seqplan import _core

Outputs = tuple[bytes, bytes, bytes]  # JSON, text and page

_running: dict[_core.Call, Future[Outputs]] = {}
_exiting = threading.Event()
_forked_in_a_call = threading.Event()


def _forget_the_parents_calls() -> None:
    """Their threads are gone, and would never release the locks that they hold."""
    if _running:
        _forked_in_a_call.set()
    _running.clear()


os.register_at_fork(after_in_child=_forget_the_parents_calls)


def run(arguments: list[bytes], scenarios: dict[str, str], with_page: bool) -> Outputs:
    if _forked_in_a_call.is_set():
        raise RuntimeError('this process was forked during a call to seqplan; use the start method "spawn"')
    call = _core.Call()
    outputs: Future[Outputs] = Future()

    def work() -> None:
        try:
            outputs.set_result(run_as_known())
        except BaseException as error:
            outputs.set_exception(error)

    def run_as_known() -> Outputs:
        _running[call] = outputs
        try:
            end_thread_at_exit()
            return call.run(arguments, scenarios, with_page)
        finally:
            del _running[call]

    def end_thread_at_exit() -> None:
        # Only a daemon thread can still be calling, and it should end without a traceback.
        if _exiting.is_set() and caller is not threading.main_thread():
            raise SystemExit

    caller = threading.current_thread()
    try:
        if not _core.library_failure():
            threading.Thread(target=work, name="seqplan", daemon=True).start()
        if not _wait_for(outputs):
            raise RuntimeError(f"{_core.library_failure()}. Restart Python before you call seqplan again")
        end_thread_at_exit()
        return outputs.result()
    finally:
        call.stop()


def _wait_for(outputs: Future[Outputs]) -> bool:
    """False if they will never come."""
    while not _core.library_failure():
        if wait([outputs], timeout=0.1).done:
            return True
    return False


@atexit.register
def _stop_all() -> None:
    """Work must not run on while the process destroys what it uses."""
    _exiting.set()
    for call, outputs in _running.copy().items():
        call.stop()
        _wait_for(outputs)
