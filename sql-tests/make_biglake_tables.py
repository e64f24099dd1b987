#!/usr/bin/env python3
"""Write sql-tests/tables/biglake with PyIceberg: one table for each way to meet or break a rule.

Run it with PYTHONPATH=examples. What PyIceberg cannot write is edited in, and marked `constructed`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from local_lake import local_lake
from pyiceberg.catalog import Catalog
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform, parse_transform
from pyiceberg.types import (
    DateType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
)

ROOT = Path(__file__).parent / "tables/biglake"
CODEC = "write.parquet.compression-codec"
COLUMNS = {"id": LongType(), "name": StringType(), "day": DateType(), "ts": TimestampType()}
IDS = {name: number for number, name in enumerate(COLUMNS, 1)}
FIELDS = [NestedField(IDS[name], name, kind) for name, kind in COLUMNS.items()]

PROPERTIES = {
    "format_version": {"format-version": "1"},
    "file_format": {"write.format.default": "ORC"},
    "data_compression": {CODEC: "gzip"},
    "metadata_compression": {"write.metadata.compression-codec": "zstd"},
    "copy_on_write": {"write.delete.mode": "merge-on-read", "write.merge.mode": "Merge-On-Read"},
    "isolation_level": {"write.update.isolation-level": "snapshot"},
    "data_path": {"write.data.path": "gs://example-lake/rules/data_path/DATA"},
    "range": {"write.distribution-mode": "range"},
    "range_dotted": {"write.distribution.mode": "range"},
    "advisory_properties": {"write.target-file-size-bytes": "1024"},
    "opt_in": {
        "gcp.biglake.table-management.enabled": "true",
        "gcp.biglake.bigquery-dml.enabled": "false",
    },
    "age_zero": {"history.expire.max-snapshot-age-ms": "0"},
    "age_long": {"history.expire.max-snapshot-age-ms": "604800001"},
    "min_snapshots": {"history.expire.min-snapshots-to-keep": "many"},
    "max_ref_age": {"history.expire.max-ref-age-ms": "1000"},
}
# Everything that a rule looks at, set to a value that it allows.
ALLOWED = {
    CODEC: "SNAPPY",
    "write.format.default": "Parquet",
    "write.metadata.compression-codec": "null",
    "write.delete.mode": "copy-on-write",
    "write.merge.isolation-level": "SERIALIZABLE",
    "write.data.path": "gs://example-lake/rules/clean/data/",
    "write.metadata.path": "gs://example-lake/rules/clean/metadata",
    "write.distribution-mode": "hash",
    "history.expire.max-snapshot-age-ms": "604800000",
    "history.expire.min-snapshots-to-keep": "3",
    "gcp.biglake.table-management.enabled": "true",
    "gcp.biglake.bigquery-dml.enabled": "true",
}
PARTITIONS = {
    "two_partitions": [("ts", "day", "ts_day"), ("day", "month", "day_month")],
    "by_identity": [("day", "identity", "day")],
    "by_string": [("name", "truncate[2]", "name_trunc")],
    "by_time_bucket": [("ts", "bucket[4]", "ts_bucket")],
    "by_integer": [("id", "bucket[4]", "id_bucket")],
    "partition_name": [("ts", "day", "when")],
}


def spec(*fields: tuple[str, str, str]) -> PartitionSpec:
    return PartitionSpec(
        *(
            PartitionField(IDS[source], 1000 + n, parse_transform(transform), name)
            for n, (source, transform, name) in enumerate(fields)
        )
    )


def append(table: Table) -> int:
    table.append(pa.Table.from_pylist([{"id": 1}], schema=table.schema().as_arrow()))
    assert table.metadata.current_snapshot_id is not None
    return table.metadata.current_snapshot_id


def construct(table: Table, edit: Callable[[dict[str, Any]], None]) -> None:
    file = ROOT / table.metadata_location.split("/", 3)[3]
    metadata = json.loads(file.read_text())
    edit(metadata)
    file.write_text(json.dumps(metadata, separators=(",", ":")))


def write(catalog: Catalog) -> None:
    def create(name: str, properties: dict[str, str] | None = None, **options: Any) -> Table:
        options.setdefault("schema", Schema(*FIELDS))
        stored = {CODEC: "zstd"} | (properties or {})
        return catalog.create_table(("rules", name), properties=stored, **options)

    create("clean", ALLOWED, partition_spec=spec(("ts", "day", "ts_day")))
    for name, properties in PROPERTIES.items():
        create(name, properties)
    for name, fields in PARTITIONS.items():
        create(name, partition_spec=spec(*fields))
    create("not_in_gcs", location="s3://example-lake/rules/not_in_gcs")
    create("sorted", sort_order=SortOrder(SortField(IDS["id"], IdentityTransform())))
    catalog.create_table("rules.codec_absent", Schema(*FIELDS))
    changed = create("codec_changed", {CODEC: "gzip"})
    changed.transaction().set_properties({CODEC: "zstd"}).commit_transaction()

    key = StructType(NestedField(6, "part`no", LongType(), required=True))
    nested = Schema(*FIELDS, NestedField(5, "key", key, required=True), identifier_field_ids=[6])
    create("nested_identifier", schema=nested)
    evolved = create("partition_evolution")
    evolved.update_spec().add_field("ts", parse_transform("day"), "ts_day").commit()
    readded = create("readded_column")
    readded.update_schema().delete_column("name").commit()
    readded.update_schema().add_column("name", StringType()).commit()

    refs = create("refs")
    snapshot = append(refs)
    refs.manage_snapshots().create_tag(snapshot, "x`; DROP TABLE t; --").commit()
    refs.manage_snapshots().create_branch(snapshot, "wip", min_snapshots_to_keep=2).commit()

    deletes = create("constructed_delete_files")
    append(deletes)
    construct(deletes, lambda m: m["snapshots"][0]["summary"].update({"total-delete-files": "2"}))
    uncounted = create("constructed_no_counts")
    append(uncounted)
    construct(uncounted, lambda m: m["snapshots"][0].update(summary={"operation": "append"}))
    hourly = create("constructed_hour_of_date", partition_spec=spec(("day", "day", "day_hour")))
    construct(hourly, lambda m: m["partition-specs"][0]["fields"][0].update(transform="hour"))
    moved = {"write.metadata.path": "gs://example-lake/elsewhere"}
    construct(create("constructed_metadata_path"), lambda m: m["properties"].update(moved))
    construct(create("constructed_v3"), lambda m: m.update({"format-version": 3, "next-row-id": 0}))


def main() -> None:
    with local_lake(ROOT) as catalog:
        catalog.create_namespace("rules")
        write(catalog)


if __name__ == "__main__":
    main()
