"""The `seqplan` command, from the same module as the functions."""

import os
import signal
import sys

from seqplan import _core


def main() -> int:
    # Python changes these as it starts, and the command would leave an ignored SIGPIPE ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_as_program([os.fsencode(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
