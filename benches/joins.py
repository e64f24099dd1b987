"""The memory of a join of two scans over a REST catalog, whose replies hold whole tables."""

import json
import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

from harness import Shell, Store
from make_tables import SHAPES
from mock_server import serving
from report import heading, row, verdict
from workloads import Workloads

TABLES = 300
# Each counts one row a table.
ONE_SCAN = "SELECT count(*) AS n FROM lake.all_tables.snapshots WHERE parent_id IS NULL"
JOIN = (
    "SELECT count(*) AS n FROM lake.all_tables.refs "
    "JOIN lake.all_tables.snapshots USING (table_name, snapshot_id)"
)


def measure(binaries: Path, workloads: Workloads, store: Store) -> None:
    shape = replace(SHAPES["streaming"], versions=1, snapshots=2600)
    metadata = Path(workloads.local(workloads.table("two_megabytes", shape=shape))).read_bytes()
    heading(f"{TABLES} REST tables of {len(metadata) / 1e6:.0f} MB", "peak memory")
    peaks = []
    with rest_catalog(metadata) as uri:
        for label, sql in [("`snapshots`", ONE_SCAN), ("`refs` joined to `snapshots`", JOIN)]:
            with Shell(binaries, store) as shell:
                shell.run(f"SET iceberg.catalog.lake.uri = '{uri}'")
                count = json.loads(shell.run(sql)[0])["n"]
                peaks.append(shell.peak_mb())
            if count != TABLES:
                sys.exit(f"{label} counted {count} tables")
            row(label, f"{peaks[-1]:.0f} MB")
    larger = peaks[1] / peaks[0]
    row("the join against one scan", f"{larger:.2f}x ({verdict(larger <= 2, '2x')})")


def rest_catalog(metadata: bytes) -> AbstractContextManager[str]:
    """A mock with one namespace, whose tables each hold `metadata` under a name of their own."""
    listings = {
        "/v1/config": {},
        "/v1/namespaces": {"namespaces": [["ns"]]},
        "/v1/namespaces/ns/tables": {"identifiers": [{"name": f"t{n}"} for n in range(TABLES)]},
    }

    def write_reply(path: str, reply: BufferedIOBase) -> None:
        if path in listings:
            reply.write(json.dumps(listings[path]).encode())
        else:
            location = f"{path}/v1.metadata.json".encode()
            reply.write(b'{"metadata-location":"%b","metadata":%b}' % (location, metadata))

    return serving(write_reply)
