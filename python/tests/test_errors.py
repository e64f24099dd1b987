"""Exceptions and warnings."""

import pickle
import re
import shutil
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import duckdb
import pyarrow
import pytest

import iceberg_history as ih

GAPS = "SELECT * FROM lake.analytics.events.table_properties_log"


def test_every_kind_of_the_library_has_a_class():
    source = Path("src/error.rs").read_text().split("pub enum ErrorKind {")[1].split("}")[0]
    kinds = re.findall(r"^    (\w+),$", source, re.MULTILINE)
    classes = {type(ih._errors.of_kind(kind, "")) for kind in kinds}
    assert len(classes) == len(kinds) >= 10
    assert all(kind is not ih.Error and kind.__name__ in ih.__all__ for kind in classes)


@pytest.mark.parametrize(
    ("sql", "kind", "text"),
    [
        ("SELEC 1", ih.QueryError, "SELEC"),
        ("SELECT nope FROM trades.refs", ih.QueryError, "nope"),
        ("SELECT CAST(name AS INT) FROM trades.refs", ih.QueryError, "Cannot cast"),
        ("SELECT * FROM lake.analytics.nope.refs", ih.NoSuchTableError, "nope"),
        ("SELECT * FROM iceberg_refs('/no/v1.metadata.json')", ih.MissingFileError, "/no/v1"),
        ("SELECT * FROM iceberg_files('trades', 'nope')", ih.NoSuchPointError, "nope"),
        ("SELECT * FROM iceberg_refs('ftp://127.0.0.1/t')", ih.ConfigurationError, "ftp"),
        ("SET iceberg.history = 'some'", ih.ConfigurationError, "history"),
    ],
)
def test_the_class_tells_the_kind(session, sql, kind, text):
    for method in ["fetchall", "to_arrow", "to_polars", "to_pandas"]:
        with pytest.raises(kind, match=text) as caught:
            getattr(session.sql(sql), method)()
    assert type(pickle.loads(pickle.dumps(caught.value))) is kind


def chain(link, term, length):
    return link.join(term.format(n) for n in range(length))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM trades.refs WHERE " + chain(" OR ", "name LIKE '%{}'", 20000),
        "SELECT * FROM trades.refs WHERE (" + chain(" AND ", "(name IN ('a', '{}'))", 20000),
        "SELECT " + chain(" + ", "{}", 20000),
        chain(" UNION ALL ", "SELECT 1, {}", 20000),
        "SELECT " + "(" * 20 + "1" + ("+ 1" * 1000 + ")") * 20,
        "SELECT " + chain(" + ", "CASE WHEN a = {} THEN 1 ELSE 0 END", 20000),
        "SELECT " + chain(" OR ", "a = [0, {}]", 20000),
        "SELECT " + chain(" OR ", "a = {{b: 0, c: {}}}", 20000),
        "SELECT " + chain(" OR ", "t.case = {}", 20000),
        "SELECT " + chain(" OR ", "t.end = {}", 20000),
    ],
    ids="or unclosed sum union nested cases lists structs named_case named_end".split(),
)
def test_a_chain_that_would_overflow_the_stack_is_an_error(session, sql):
    with pytest.raises(ih.QueryError, match="more than 2000 operators"):
        session.sql(sql)


def test_long_statements_without_a_chain_run(session):
    values = chain(", ", "(-{})", 2500)
    assert session.sql(f"SELECT count(*) FROM (VALUES {values})").fetchall() == [(2500,)]
    assert session.sql(f"SELECT -2499 IN ({values})").fetchall() == [(True,)]
    cases = chain(" ", "WHEN -{0} THEN {0}", 2500)
    assert session.sql(f"SELECT CASE -2499 {cases} END").fetchall() == [(2499,)]


def test_damage_and_limits(home, trades):
    (home / "v1.metadata.json").write_text('{"format-version": 2, ')
    with pytest.raises(ih.InvalidError, match=r"v1\.metadata\.json"):
        ih.connect().sql("FROM iceberg_refs($1)", [home / "v1.metadata.json"]).fetchall()
    session = ih.connect({"t": trades}, settings={"datafusion.runtime.memory_limit": "1K"})
    with pytest.raises(ih.LimitError, match="memory"):
        session.sql("SELECT * FROM t.files").fetchall()


def test_a_refusal_does_not_show_the_token():
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            catalog = {"uri": f"http://127.0.0.1:{server.server_port}", "token": "hunter2"}
            session = ih.connect(catalogs={"c": catalog})
            with pytest.raises(ih.DeniedError) as caught:
                session.sql("SELECT * FROM c.db.t.refs").fetchall()
        finally:
            server.shutdown()
    assert "hunter2" not in str(caught.value) + repr(session.sql("SHOW ALL").fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        "SET iceberg.catalog.c.s3.secret-access-key = 'hunter2'",
        "SET iceberg.catalog.c.token 'hunter2'",
        "CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION 't' OPTIONS ('a' 'b' 'hunter2')",
    ],
)
def test_a_mistyped_statement_does_not_show_its_secret(session, sql):
    with pytest.raises(ih.Error) as caught:
        session.sql(sql)
    assert "hunter2" not in str(caught.value)


def test_a_stream_fails_and_never_just_ends(session):
    result = session.sql("SELECT * FROM lake.analytics.nope.refs")
    reader = pyarrow.RecordBatchReader.from_stream(result)
    for _ in range(2):
        with pytest.raises(Exception, match=r"NoSuchTableError.*nope"):
            reader.read_next_batch()
    with pytest.raises(duckdb.Error, match="nope"):
        duckdb.sql("SELECT * FROM result").fetchall()


def test_a_missing_version_warns_at_the_users_line(session):
    result = session.sql(GAPS)
    for read in [
        result.fetchall,
        result.to_pandas,
        lambda: pyarrow.table(result),
        lambda: duckdb.from_arrow(result).select("file").fetchall(),
    ]:
        with pytest.warns(ih.HistoryWarning, match=r"1 version\(s\) of .*events") as caught:
            read()
        assert [warning.filename for warning in caught] == [__file__]


def test_warnings_can_be_made_errors(session):
    with warnings.catch_warnings():
        warnings.simplefilter("error", ih.HistoryWarning)
        with pytest.raises(ih.HistoryWarning):
            session.sql(GAPS).fetchall()
        assert len(session.sql("SELECT * FROM trades.table_properties_log").fetchall()) > 5


def test_a_skipped_table_warns(home, trades):
    shutil.copytree(trades, home / "w/db/good")
    (home / "w/db/bad/metadata").mkdir(parents=True)
    (home / "w/db/bad/metadata/v1.metadata.json").write_text("{")
    session = ih.connect(catalogs={"w": home / "w"}, settings={"broken_tables": "skip"})
    with pytest.warns(ih.HistoryWarning, match="skipped.*bad"):
        rows = session.sql("SELECT DISTINCT table_name FROM w.all_tables.refs").fetchall()
    assert rows == [("good",)]
