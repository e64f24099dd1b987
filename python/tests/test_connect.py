"""Tables, catalogs, settings and parameters."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

import boto3
import numpy
import pytest
from moto.server import ThreadedMotoServer
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

import iceberg_history
from iceberg_history import ConfigurationError, HistoryWarning, QueryError, connect

WAREHOUSE = Path("examples/warehouse").resolve()


def test_every_way_to_name_a_table(session, reference, trades):
    expected = sorted((name, ref.snapshot_id) for name, ref in reference.refs().items())
    assert len(expected) == 2
    for name in ["trades.refs", "lake.analytics.trades.refs", f"iceberg_refs('{trades}')"]:
        assert sorted(session.sql(f"SELECT name, snapshot_id FROM {name}").fetchall()) == expected


def test_the_catalogs_of_the_yaml_file_and_of_the_environment(home, monkeypatch):
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  filed:\n    uri: {WAREHOUSE}\n")
    monkeypatch.setenv("PYICEBERG_CATALOG__SET__URI", str(WAREHOUSE))
    for catalog in ["filed", '"set"']:
        assert connect().sql(
            f"SELECT count(*) FROM {catalog}.analytics.trades.refs"
        ).fetchall() == [(2,)]


def test_a_broken_yaml_file_is_a_warning(home, trades):
    (home / ".pyiceberg.yaml").write_text("catalog: [")
    with pytest.warns(HistoryWarning, match=r"\.pyiceberg\.yaml.*not attached"):
        session = connect(tables={"t": trades})
    assert session.sql("SELECT count(*) FROM t.refs").fetchall() == [(2,)]


def test_a_pyiceberg_table_brings_its_storage_properties(home):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        properties = {
            "uri": f"sqlite:///{home}/catalog.db",
            "warehouse": "s3://lake",
            "s3.endpoint": "http://{}:{}".format(*server.get_host_and_port()),
            "s3.access-key-id": "key",
            "s3.secret-access-key": "secret",
            "s3.region": "us-east-1",
        }
        keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=properties["s3.endpoint"], **keys)
        s3.create_bucket(Bucket="lake")
        catalog = SqlCatalog("c", **properties)
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", Schema(NestedField(1, "id", LongType())))
        table.transaction().set_properties(owner="first").commit_transaction()
        session = connect(tables={"held": table}, catalogs={"c": properties})
        table.transaction().set_properties(owner="second").commit_transaction()

        owner = "SELECT value FROM {}.properties WHERE key = 'owner'"
        assert session.sql(owner.format("held")).fetchall() == [("first",)]
        assert session.sql(owner.format("c.db.t")).fetchall() == [("second",)]
    finally:
        server.stop()


def test_settings():
    settings = {
        "history": "all",
        "iceberg.guess_latest": True,
        "datafusion.execution.batch_size": 7,
    }
    session = connect(settings=settings)
    for name, value in [
        ("iceberg.history", "all"),
        ("iceberg.guess_latest", "true"),
        ("datafusion.execution.batch_size", "7"),
    ]:
        assert session.sql(f"SHOW {name}").fetchall() == [(name, value)]
    for wrong in [{"histroy": "all"}, {"history": "some"}]:
        with pytest.raises(ConfigurationError, match="hist"):
            connect(settings=wrong)
    with pytest.raises(TypeError, match="table 't' must be a location"):
        connect(tables={"t": 7})


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        0,
        -(2**63),
        2**63 - 1,
        -1.5e-300,
        float("inf"),
        Decimal("-12345678901234567890.120"),
        Decimal("1E+3"),
        "",
        "it's '' \\' $2 -- ; é\n'",
        b"\x00\xff",
        date(1969, 12, 31),
        time(23, 59, 1, 5),
        datetime(2026, 3, 1, 8, 15, 0, 123456),
        datetime(2026, 3, 1, 8, 15, tzinfo=timezone(timedelta(hours=-5))),
        [1, None, -3],
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_it_went_in(value):
    [(back,)] = connect().sql("SELECT $1", [value]).fetchall()
    assert (back, type(back)) == (value, type(value))


def test_parameters_work_wherever_a_value_does(session, reference, trades):
    oldest = reference.snapshots()[0]
    rows = session.sql(
        "SELECT sum(record_count) FROM iceberg_files($table, $snapshot) LIMIT $n",
        {"table": trades, "snapshot": numpy.int64(oldest.snapshot_id), "n": 1},
    )
    assert rows.fetchall() == [(int(oldest.summary["total-records"]),)]

    now = datetime.fromtimestamp(reference.metadata.last_updated_ms / 1000, timezone.utc)
    rows = session.sql("SELECT key, value FROM iceberg_properties('trades', $1)", [now])
    assert dict(rows.fetchall()) == reference.properties != {}

    assert session.sql("SELECT $1", [2**70 + 1]).fetchall() == [(2**70 + 1,)]
    assert session.sql("SELECT 1-$1, '$1'", [-1]).fetchall() == [(2, "$1")]
    earlier = session.sql("SELECT $1 + $2", [now, timedelta(hours=-1)])
    assert earlier.fetchall() == [(now - timedelta(hours=1),)]
    session.sql("SET iceberg.history = $1", ["all"])
    assert session.sql("SHOW iceberg.history").fetchall()[0][1] == "all"


def test_wrong_parameters(session):
    with pytest.raises(QueryError, match=r"no value was given for \$2"):
        session.sql("SELECT $1, $2", [1])
    with pytest.raises(QueryError, match=r"\$2, which the statement does not use"):
        session.sql("SELECT $1", [1, 2])
    with pytest.raises(TypeError, match="must be a list"):
        session.sql("SELECT $1", "a")
    with pytest.raises(TypeError, match="a set cannot"):
        session.sql("SELECT $1", [set()])
    with pytest.raises(QueryError, match="one statement at a time"):
        session.sql("SELECT 1; SELECT 2")


def test_statements_take_effect_at_once_and_only_once(session, home):
    session.sql("CREATE TABLE seen (name VARCHAR)")
    inserted = session.sql("INSERT INTO seen SELECT name FROM trades.refs")
    assert inserted.fetchall() == inserted.fetchall() == [(2,)]
    session.sql("COPY seen TO $1", [home / "seen.parquet"])
    copied = session.sql(f"SELECT name FROM '{home}/seen.parquet' ORDER BY name")
    assert copied.fetchall() == [("audit",), ("main",)]


def test_the_version_is_that_of_the_distribution():
    assert iceberg_history.__version__ == version("iceberg-history")
