"""The other readers of manifests. Each gives its seconds, and most their files and bytes."""

import os
import subprocess
import time
from pathlib import Path

from pyiceberg.table import StaticTable

HERE = Path(__file__).parent
Answer = tuple[float, int, int]


def spark_environment() -> Path:
    return Path(os.environ["ICEBERG_HISTORY_TOOLS"]) / "spark-3.5.7"


def iceberg_jar() -> Path:
    return next(spark_environment().rglob("iceberg-spark-runtime-3.5_2.12-1.10.2.jar"))


def output(*command: str | Path) -> list[str]:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def floor(binaries: Path, file: str) -> float:
    return float(output(binaries / "inflate_floor", Path(file).parent)[0])


def java(snapshots: str, file: str) -> Answer:
    """`snapshots` is `current` or `all`."""
    path = f"{iceberg_jar()}:{next(spark_environment().rglob('pyspark/jars'))}/*"
    seconds, files, size = output("java", "-cp", path, HERE / "ManifestPeer.java", snapshots, file)
    return float(seconds), int(files), int(size)


def spark(warehouse: Path, queries: list[str]) -> list[float]:
    """In the queries, the warehouse is the catalog `c`."""
    python = spark_environment() / "bin/python"
    printed = output(python, HERE / "spark_peer.py", iceberg_jar(), warehouse, *queries)
    return [float(seconds) for seconds in printed[-len(queries) :]]


def pyiceberg(file: str) -> Answer:
    """Planning a scan, which is far quicker than its `inspect.files()`. It is timed once."""
    began = time.perf_counter()
    sizes = [
        task.file.file_size_in_bytes for task in StaticTable.from_metadata(file).scan().plan_files()
    ]
    return time.perf_counter() - began, len(sizes), sum(sizes)
