#!/usr/bin/env python3
"""Write examples/warehouse with PyIceberg. The stories are invented, and the clock is set by hand.

Needs `pip install 'pyiceberg[pyarrow,sql-sqlite,pyiceberg-core]==0.12.0' time-machine`.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import time_machine
from local_lake import local_lake
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table
from pyiceberg.types import StringType

ROOT = Path(__file__).parent / "warehouse"
SCHEMA = pa.schema([("id", pa.int64()), ("price", pa.float64())])
ZSTD = {"write.parquet.compression-codec": "zstd"}


def at(time: str) -> time_machine.travel:
    """Stops the clock at a time in 2026, given as `MM-DD HH:MM`."""
    return time_machine.travel(datetime.fromisoformat(f"2026-{time}Z").astimezone(UTC), tick=False)


def append(table: Table, time: str, rows: int = 10, summary: dict[str, str] | None = None) -> None:
    data = pa.table({"id": range(rows), "price": [n * 1.5 for n in range(rows)]}, schema=SCHEMA)
    with at(time):
        table.append(data, snapshot_properties=summary or {})


def configure(table: Table, time: str, properties: dict[str, str]) -> None:
    with at(time):
        table.transaction().set_properties(properties).commit_transaction()


def expire(table: Table, time: str) -> None:
    with at(time):
        table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()


def head(table: Table) -> int:
    assert table.metadata.current_snapshot_id is not None
    return table.metadata.current_snapshot_id


def trades(catalog: Catalog) -> None:
    """Garbage collection is switched on for one night. A forgotten branch keeps purged rows."""
    properties = ZSTD | {"gc.enabled": "false", "write.target-file-size-bytes": "134217728"}
    with at("03-02 09:00"):
        table = catalog.create_table("analytics.trades", SCHEMA, properties=properties)
    for day in ("03-02", "03-03", "03-04"):
        append(table, f"{day} 18:00", rows=100)
    with at("03-05 10:00"):
        table.manage_snapshots().create_branch(head(table), "audit").commit()
    configure(table, "03-05 11:00", {"write.target-file-size-bytes": "536870912"})
    for day in ("03-05", "03-06"):
        append(table, f"{day} 18:00", rows=4000)
    with at("03-09 14:00"):
        table.delete("id >= 0")
    append(table, "03-09 18:00", rows=4000)
    with at("03-10 01:50"):
        table.update_schema().add_column("venue", StringType()).commit()
    configure(table, "03-10 02:05", {"gc.enabled": "true"})
    expire(table, "03-10 02:30")
    configure(table, "03-10 08:15", {"gc.enabled": "false", "write.delete.mode": "merge-on-read"})
    append(table, "03-10 18:00", rows=4000)


def events(catalog: Catalog) -> None:
    """The log keeps four entries, and one of the files that it lists has been lost."""
    properties = ZSTD | {"write.metadata.previous-versions-max": "4", "owner": "web"}
    with at("03-01 08:00"):
        table = catalog.create_table("analytics.events", SCHEMA, properties=properties)
    append(table, "03-01 12:00")
    with at("03-02 12:00"):
        table.manage_snapshots().create_branch(head(table), "backfill").commit()
    append(table, "03-03 12:00")
    append(table, "03-04 12:00")
    configure(table, "03-05 12:00", {"owner": "platform"})
    lost = Path(table.metadata_location).name
    append(table, "03-06 12:00")
    append(table, "03-07 12:00")
    (ROOT / "analytics/events/metadata" / lost).unlink()


def orders(catalog: Catalog) -> None:
    """BigLake manages it, until a tag stops snapshot expiry."""
    with at("03-01 09:00"):
        table = catalog.create_table("biglake.orders", SCHEMA, properties=ZSTD)
    opt_in = ["gcp.biglake.bigquery-dml.enabled", "gcp.biglake.table-management.enabled"]
    configure(table, "03-01 09:30", dict.fromkeys(opt_in, "true"))
    append(table, "03-02 12:00")
    append(table, "03-08 12:00")
    expire(table, "03-09 03:00")
    with at("03-31 17:00"):
        table.manage_snapshots().create_tag(head(table), "q1_close").commit()
    append(table, "04-01 12:00")


def trips(catalog: Catalog) -> None:
    """A Hudi table in ICEBERG format, whose writer died between its two commits.

    Constructed: no Hudi or XTable code wrote the timeline or the summaries.
    """
    with at("03-01 09:00"):
        table = catalog.create_table("hudi.trips", SCHEMA, properties=ZSTD)
    timeline = ROOT / "hudi/trips/.hoodie/timeline"
    timeline.mkdir(parents=True)
    (timeline.parent / "hoodie.properties").write_text(
        "#Constructed for the example warehouse\n"
        "hoodie.table.name=trips\nhoodie.table.type=COPY_ON_WRITE\nhoodie.table.version=9\n"
        "hoodie.table.format=ICEBERG\nhoodie.timeline.layout.version=2\n"
    )
    for day in (1, 2, 3):
        requested, completed = f"2026030{day}100000000", f"2026030{day}100030000"
        for name in (f"{requested}.commit.requested", f"{requested}.inflight"):
            (timeline / name).touch()
        (timeline / f"{requested}_{completed}.commit").touch()
        instant = {"action": "commit", "ts": requested, "completionTime": completed}
        sync = {
            "lastInstantSynced": f"2026-03-0{day}T10:00:30Z",
            "version": 0,
            "sourceTableFormat": "HUDI",
            "sourceIdentifier": requested,
            "latestTableOperationIdentifier": json.dumps(instant | {"state": "COMPLETED"}),
        }
        if day < 3:
            append(table, f"03-0{day} 10:01", summary={"XTABLE_METADATA": json.dumps(sync)})
    (timeline / "20260304100000000.commit.requested").touch()


def payments(catalog: Catalog) -> None:
    """One customer is purged, and a nightly job drops another. A file is lost, and one left over.

    The summaries' keys are those that Spark and Trino write. Their values are constructed.
    """
    spark = {"engine-name": "spark", "engine-version": "3.5.7", "spark.app.id": "app-0301-load"}
    trino = {"engine-name": "trino", "engine-version": "479"}
    schema = pa.schema([("customer", pa.string()), ("amount", pa.int64())])

    def load(time: str, customers: list[str]) -> None:
        rows = [{"customer": name, "amount": n} for name in customers for n in range(50)]
        with at(time):
            table.append(pa.Table.from_pylist(rows, schema), snapshot_properties=spark)

    def delete(time: str, customer: str, user: str, query: str) -> None:
        summary = trino | {"trino_user": user, "trino_query_id": query}
        with at(time):
            table.delete(f"customer = '{customer}'", snapshot_properties=summary)

    with at("03-01 09:00"):
        table = catalog.create_table("analytics.payments", schema, properties=ZSTD)
        table.update_spec().add_identity("customer").commit()
    load("03-01 18:00", ["c1", "c2", "c3"])
    lost = next((ROOT / "analytics/payments/data/customer=c3").iterdir())
    with at("03-02 10:00"):
        table.manage_snapshots().create_tag(head(table), "launch").commit()
    load("03-02 18:00", ["c2"])
    with at("03-03 10:00"):
        table.manage_snapshots().create_branch(head(table), "experiment").commit()
    delete("03-10 11:00", "c2", "privacy", "20260310_110000_00007_abcde")
    load("04-08 18:00", ["c1"])
    delete("04-10 02:00", "c1", "nightly", "20260410_020000_00042_abcde")
    load("04-10 18:00", ["c3"])
    lost.rename(lost.with_name("moved-by-hand.parquet"))


def main() -> None:
    with local_lake(ROOT, keep_data=True) as catalog:
        for namespace in ("analytics", "biglake", "hudi"):
            catalog.create_namespace(namespace)
        for write in (trades, events, orders, trips, payments):
            write(catalog)


if __name__ == "__main__":
    main()
