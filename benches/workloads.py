"""Writes each synthetic workload the first time that it is asked for."""

import gzip
import json
import os
import shutil
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import make_manifests
from make_tables import JAVA, SHAPES, Shape, write_table

BUCKET = "bench"


class Workloads:
    """Tables under ROOT/bench, recorded as living in s3://bench."""

    def __init__(self, root: Path) -> None:
        self.root = root
        (root / BUCKET).mkdir(parents=True, exist_ok=True)

    def once(self, name: str, write: Callable[[Path], str]) -> str:
        done = self.root / f"{name}.done"
        if not done.exists():
            done.write_text(write(self.root / BUCKET / name))
        return done.read_text()

    def local(self, file: str) -> str:
        return file.replace("s3:/", str(self.root))

    def remote(self, file: str) -> str:
        return file.replace(str(self.root), "s3:/")

    def size(self, file: str) -> int:
        return sum(entry.stat().st_size for entry in Path(self.local(file)).parent.iterdir())

    def table(self, name: str, scale: int = 1, shape: Shape | None = None) -> str:
        """The current file's location in the store."""
        folder = name if scale == 1 else f"{name}_x{scale}"
        location = f"s3://{BUCKET}/{folder}"
        return self.once(folder, lambda at: write_table(at, location, shape or SHAPES[name], scale))

    def manifests(self, name: str, scale: int = 1) -> str:
        """The local path of a table with manifests. It is recorded there, as Java needs."""

        def write(folder: Path) -> str:
            table = make_manifests.Table(folder, str(folder))
            make_manifests.SHAPES[name](table, scale)
            return table.save()

        return self.once(name if scale == 1 else f"{name}_x{scale}", write)

    def manifest_bomb(self, name: str, records: int, record: bytes) -> str:
        """A table of 100 manifests, each of 8 small blocks that repeat `record` that often."""

        def write(folder: Path) -> str:
            table = make_manifests.Table(folder, str(folder))
            for day in range(100):
                table.append([day])
            sync = bytes(16)
            deflated = zlib.compress(record * records, 9, wbits=-15)
            block = make_manifests.long(records) + make_manifests.blob(deflated) + sync
            header = make_manifests.avro(make_manifests.MANIFEST_ENTRY, {}, [], sync)
            for manifest in folder.glob("metadata/*-m0.avro"):
                manifest.write_bytes(header + block * 8)
            return table.save()

        return self.once(name, write)

    def huge_file(self) -> str:
        """Two versions of about 250 MB each."""
        return self.table("huge", 64, replace(SHAPES["streaming"], versions=2))

    def bomb(self, name: str, opening: bytes, filler: bytes) -> str:
        """A small gzip file that inflates to 4 GiB."""

        def write(folder: Path) -> str:
            folder.mkdir(exist_ok=True)
            block = gzip.compress(filler * ((16 << 20) // len(filler)))
            (folder / "v1.metadata.json").write_bytes(gzip.compress(opening) + block * 256)
            return f"s3://{BUCKET}/{name}/v1.metadata.json"

        return self.once(name, write)

    def small_after(self, name: str, old: str, count: int) -> str:
        """A tiny current file, whose log names that many links to the file `old`."""

        def write(folder: Path) -> str:
            folder.mkdir(exist_ok=True)
            links = [folder / f"{n:05}-old.metadata.json" for n in range(count)]
            for link in links:
                link.unlink(missing_ok=True)
                link.hardlink_to(self.local(old))
            log = [{"timestamp-ms": n, "metadata-file": link.name} for n, link in enumerate(links)]
            current = {"format-version": 2, "last-updated-ms": count, "properties": {}}
            current |= {"current-snapshot-id": -1, "metadata-log": log}
            (folder / "current.metadata.json").write_text(json.dumps(current))
            return f"s3://{BUCKET}/{name}/current.metadata.json"

        return self.once(name, write)

    def catalog(self, tables: int) -> str:
        """The URI of a SQL catalog `lake` with that many tables of 10 versions, 100 a namespace."""

        def write(folder: Path) -> str:
            shape = Shape(JAVA, versions=10, snapshots=10, columns=10)
            rows = []
            for n in range(tables):
                file = write_table(folder / f"t{n}", f"s3://{BUCKET}/{folder.name}/t{n}", shape, 1)
                rows.append((f"ns{n // 100}", f"t{n}", file))
            return write_catalog(folder, rows)

        return self.once(f"catalog_{tables}", write)

    def catalog_with_manifests(self, tables: int) -> str:
        """The same, with linked copies of one table of 2,000 files in 5 commits."""

        def write(folder: Path) -> str:
            model = make_manifests.Table(folder / "model", f"s3://{BUCKET}/model")
            for day in range(5):
                model.append([day] * 400)
            model.save()
            for n in range(tables):
                shutil.copytree(model.folder, folder / f"t{n}", copy_function=os.link)
            place = f"s3://{BUCKET}/{folder.name}"
            rows = [
                (f"ns{n // 100}", f"t{n}", f"{place}/t{n}/metadata/v1.metadata.json")
                for n in range(tables)
            ]
            return write_catalog(folder, rows)

        return self.once(f"manifest_catalog_{tables}", write)

    def stored_files(self, count: int, lost: int) -> str:
        """A table in the store whose data files exist, though empty, but for `lost` of them."""

        def write(folder: Path) -> str:
            table = make_manifests.Table(folder, f"s3://{BUCKET}/{folder.name}")
            table.append(n // 1000 for n in range(count))
            for file in table.manifests[0].live[lost:]:
                path = Path(self.local(file.path))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            return table.save()

        return self.once(f"stored_{count}", write)


def write_catalog(folder: Path, rows: list[tuple[str, str, str]]) -> str:
    """Each row is a namespace, a table and its metadata file."""
    (folder / "catalog.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "catalog.db")) as db, db:
        db.executescript(
            "CREATE TABLE iceberg_namespace_properties (catalog_name, namespace);"
            "CREATE TABLE iceberg_tables (catalog_name TEXT, table_namespace TEXT,"
            " table_name TEXT, metadata_location TEXT,"
            " PRIMARY KEY (catalog_name, table_namespace, table_name))"
        )
        db.executemany("INSERT INTO iceberg_tables VALUES ('lake', ?, ?, ?)", rows)
    return f"sqlite:///{folder}/catalog.db"
