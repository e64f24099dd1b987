"""How a table's property history is read today. Each peer returns its rows and its seconds.

Every peer looks for logged files beside the current one, so one workload serves locally and
remotely.
"""

import json
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
from duckdb_extensions import import_extension
from harness import Row, median_seconds, rows_of
from pyiceberg.io import load_file_io
from pyiceberg.serializers import FromInputFile

RUNS = 3
# A peer this slow is timed once after its warm-up.
SLOW_SECONDS = 5
THREADS = 16
# Of the settings tried, these read the slow store fastest.
DUCKDB_REMOTE = "SET threads = 64; SET force_download = true"
Result = tuple[list[Row], float]


def beside(current: str, logged: str) -> str:
    return f"{current.rsplit('/', 1)[0]}/{Path(logged).name}"


def measure(run: Callable[[], list[Row]]) -> Result:
    began = time.perf_counter()
    rows = run()
    return rows, median_seconds(run, RUNS if time.perf_counter() - began < SLOW_SECONDS else 1)


def with_pyiceberg(file: str, endpoint: str | None) -> Result:
    s3 = {"s3.endpoint": str(endpoint), "s3.region": "us-east-1", "s3.anonymous": "true"}
    io = load_file_io(s3 if endpoint else {}, file)

    def row(location: str) -> Row:
        metadata = FromInputFile.table_metadata(io.new_input(location))
        return Path(location).name, metadata.current_snapshot_id, metadata.properties

    def run() -> list[Row]:
        current = FromInputFile.table_metadata(io.new_input(file))
        logged = [beside(file, entry.metadata_file) for entry in current.metadata_log]
        with ThreadPoolExecutor(THREADS) as pool:
            rows = list(pool.map(row, logged))
        return [*rows, (Path(file).name, current.current_snapshot_id, current.properties)]

    return measure(run)


def with_duckdb(file: str, endpoint: str | None) -> Result:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_external_file_cache = false")
    if endpoint:
        import_extension("httpfs", con=db)
        db.execute(
            f"LOAD httpfs; {DUCKDB_REMOTE}; CREATE SECRET (TYPE s3, KEY_ID 'k', SECRET 's',"
            f" ENDPOINT '{endpoint.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
        )
    options = f"compression = '{'gzip' if '.gz' in file else 'uncompressed'}'"
    log = """{'metadata-log': 'STRUCT("metadata-file" VARCHAR)[]'}"""
    row = "{'current-snapshot-id': 'BIGINT', 'properties': 'MAP(VARCHAR, VARCHAR)'}"

    def run() -> list[Row]:
        found = db.execute(f"FROM read_json(?, columns = {log}, {options})", [file]).fetchall()
        files = [beside(file, entry["metadata-file"]) for entry in found[0][0]] + [file]
        query = f"FROM read_json(?, columns = {row}, filename = true, {options})"
        rows = db.execute(query, [files]).fetchall()
        return [(Path(name).name, snapshot, properties) for snapshot, properties, name in rows]

    return measure(run)


def with_iceberg_crate(binaries: Path, file: str, endpoint: str | None) -> Result:
    location = file.replace("s3:/", endpoint) if endpoint else file
    command = [str(binaries / "iceberg-peer"), location, str(RUNS)]
    seconds, *lines = subprocess.check_output(command, text=True).splitlines()
    return rows_of(lines), json.loads(seconds)
