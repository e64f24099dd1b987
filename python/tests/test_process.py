"""Threads, Ctrl-C and forks."""

import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import iceberg_history


def address(server):
    return f"http://127.0.0.1:{server.getsockname()[1]}"


def test_a_waiting_query_holds_neither_the_gil_nor_the_session(silent, trades):
    session = iceberg_history.connect({"t": trades}, {"slow": address(silent)})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(session.sql("SELECT * FROM slow.db.t.refs").fetchall)
        with silent.accept()[0] as connection:
            connection.recv(65536)
            session.sql("SET iceberg.history = 'all'")
            assert session.sql("SELECT count(*) FROM t.refs").fetchall() == [(2,)]
            assert not waiting.done()
            connection.sendall(b"HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n")
            assert isinstance(waiting.exception(60), iceberg_history.DeniedError)


def test_each_thread_gets_its_own_rows_and_warnings(session):
    def ask(number):
        table = ["trades", "events"][number % 2]
        sql = f"SELECT $1, count(properties) > 0 FROM lake.analytics.{table}.table_properties_log"
        try:
            return session.sql(sql, [number]).fetchall()
        except iceberg_history.HistoryWarning:
            return "warned"

    with warnings.catch_warnings(), ThreadPoolExecutor(8) as pool:
        warnings.simplefilter("error", iceberg_history.HistoryWarning)
        answers = list(pool.map(ask, range(64)))
    assert answers == ["warned" if n % 2 else [(n, True)] for n in range(64)]


@pytest.mark.parametrize("read", ["result.fetchall()", "pyarrow.table(result)"])
def test_ctrl_c_cancels_the_request_and_leaves_the_session(python, silent, trades, read):
    process = python(
        f"""
        import signal, sys, time, pyarrow, iceberg_history
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = iceberg_history.connect({{"t": sys.argv[1]}}, {{"slow": sys.argv[2]}})
        result = session.sql("SELECT * FROM slow.db.t.refs")
        try:
            try:
                {read}
            finally:
                time.sleep(0)
        except KeyboardInterrupt:
            print(session.sql("SELECT count(*) FROM t.refs").fetchall())
        sys.stdin.read()
        """,
        trades,
        address(silent),
    )
    with silent.accept()[0] as connection:
        connection.settimeout(20)
        assert connection.recv(65536).startswith(b"GET")
        process.send_signal(signal.SIGINT)
        assert connection.recv(65536) == b""
    assert process.poll() is None
    assert process.communicate(timeout=60)[0] == "[(2,)]\n"


def test_ctrl_c_ends_a_query_that_only_computes(python):
    process = python(
        """
        import os, signal, threading, iceberg_history
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = iceberg_history.connect()
        result = session.sql("SELECT max(value) FROM generate_series(1, 1000000000000000)")
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            result.fetchall()
        except KeyboardInterrupt:
            print(session.sql("SELECT 1").fetchall())
        """
    )
    assert process.communicate(timeout=60)[0] == "[(1,)]\n"


FORK = """
    import os, sys, pyarrow, iceberg_history
    session = iceberg_history.connect({"t": sys.argv[1]}, settings={"history": "all"})
    count = "SELECT count(*) FROM t.refs"

    def in_a_child(*reads):
        if os.fork() == 0:
            for read in reads:
                try:
                    print(read())
                except Exception as error:
                    print(type(error).__name__, "'spawn'" in str(error))
            sys.exit()
        print("exit", os.wait()[1])

    in_a_child(lambda: session.sql(count).fetchall())
    result = session.sql(count)
    stream = pyarrow.RecordBatchReader.from_stream(result)
    in_a_child(
        lambda: session.sql(count), result.fetchall, iceberg_history.connect, stream.read_next_batch
    )
    print(result.fetchall(), stream.read_all().num_rows)
"""


def test_a_fork_works_before_the_first_query_and_says_why_not_after_it(python, trades):
    assert python(FORK, trades).communicate(timeout=120)[0].splitlines() == [
        "[(2,)]",
        "exit 0",
        *["ForkError True"] * 3,
        "ArrowInvalid True",
        "exit 0",
        "[(2,)] 1",
    ]


def test_python_exits_while_a_query_waits(python, silent):
    process = python(
        """
        import sys, threading, iceberg_history
        result = iceberg_history.connect(catalogs={"c": sys.argv[1]}).sql("FROM c.db.t.refs")
        threading.Thread(target=result.fetchall, daemon=True).start()
        sys.stdin.read()
        """,
        address(silent),
    )
    with silent.accept()[0]:
        process.communicate(timeout=60)
    assert process.returncode == 0
