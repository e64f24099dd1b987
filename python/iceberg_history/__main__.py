"""The `iceberg-history` command."""

import signal
import sys
from typing import NoReturn

from . import _native


def main() -> NoReturn:
    # Python's handler would keep Ctrl-C for Python code, and none runs from here on.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.shell(["iceberg-history", *sys.argv[1:]])


if __name__ == "__main__":
    main()
