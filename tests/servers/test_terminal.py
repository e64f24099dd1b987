"""The shell on a pseudo-terminal."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import termios
import time
from contextlib import contextmanager

TRADES = "examples/warehouse/analytics/trades"


@contextmanager
def terminal(shell, *arguments):
    """Yields a function that types its first argument, and returns the screen up to its second."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
    process = subprocess.Popen(
        [shell.binary, *arguments],
        env=shell.env | {"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )

    def interact(keys, *awaited):
        os.write(ours, keys.encode())
        screen, deadline, at = "", time.monotonic() + 60, 0
        for text in awaited:
            while text not in screen[at:]:
                assert time.monotonic() < deadline, f"no {text!r} in {screen!r}"
                if select.select([ours], [], [], 0.2)[0]:
                    screen += os.read(ours, 65536).decode(errors="replace")
            at = screen.index(text, at)
        return screen

    try:
        yield interact
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_progress_cancelling_and_the_history_file(shell):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        catalog = f"slow=http://127.0.0.1:{silent.getsockname()[1]}"
        with terminal(shell, "--catalog", catalog, "--table", f"t={TRADES}") as type_in:
            type_in("", "> ")
            type_in("SET iceberg.catalog.slow.token = 'hunter2';\r", "Elapsed", "> ")
            type_in("SET iceberg.catalog.pg.uri = 'postgres://me:hunter2@h/d';\r", "Elapsed", "> ")
            type_in("SET iceberg.catalogs.x.token = 'hunter2';\r", "Error", "> ")
            create = f"CREATE EXTERNAL TABLE stock_options STORED AS ICEBERG LOCATION '{TRADES}'"
            type_in(f"{create} OPTIONS ('adls.account-key' 'hunter2');\r", "Elapsed", "> ")
            type_in("SET iceberg.catalog.lake.uri = 'examples/warehouse';\r", "Elapsed", "> ")
            both = "SELECT name FROM lake.all_tables.refs UNION SELECT name FROM slow.ns.t.refs;\r"
            type_in(both, "5 of 5 tables")
            type_in("\x03", "cancelled", "> ")
            type_in("SELECT upper(name)\rFROM t.refs;\r", "AUDIT", "> ")
    history = (shell.home / ".iceberg_history").read_text()
    assert "examples/warehouse" in history and "t.refs" in history and "hunter2" not in history


def test_log_has_colour_on_a_terminal_unless_no_color_is_set(shell):
    for no_color, expected in [("", True), ("1", False)]:
        shell.env["NO_COLOR"] = no_color
        with terminal(shell, "log", TRADES) as type_in:
            assert ("\x1b[32m" in type_in("", "start of history")) == expected
