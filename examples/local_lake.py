"""A PyIceberg catalog whose tables are recorded at gs://example-lake and written to a folder."""

import random
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO

BUCKET = "gs://example-lake"


class LocalLakeIO(PyArrowFileIO):
    """Keeps every bucket's files in the folder that the `local-root` property names."""

    def parse_location(self, location: str, *_: Any) -> tuple[str, str, str]:  # type: ignore[override]
        path = location.split("/", 3)[3]
        return "file", "", f"{self.properties['local-root']}/{path}"


@contextmanager
def local_lake(root: Path, keep_data: bool = False) -> Iterator[SqlCatalog]:
    """Empties `root` and yields a catalog over it, in which ids are the same on every run.

    Afterwards each table gets a version hint, so that it opens without the catalog. Unless
    `keep_data` is set, it also loses its data files and manifests.
    """
    shutil.rmtree(root, ignore_errors=True)
    properties = {"py-io-impl": "local_lake.LocalLakeIO", "local-root": str(root.resolve())}
    catalog = SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=BUCKET, **properties)
    rng = random.Random(root.name)
    with patch("uuid.uuid4", lambda: uuid.UUID(int=rng.getrandbits(128), version=4)):
        yield catalog
    for namespace in catalog.list_namespaces():
        for name in catalog.list_tables(namespace):
            current = root / catalog.load_table(name).metadata_location.split("/", 3)[3]
            (current.parent / "version-hint.text").write_text(current.name + "\n")
            if not keep_data:
                shutil.rmtree(current.parent.parent / "data", ignore_errors=True)
                for manifest in current.parent.glob("*.avro"):
                    manifest.unlink()
