"""A SQL catalog behind PgBouncer, in its strictest mode, and in a schema of its own."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
from conftest import TOOLS, free_port, server
from pyiceberg.catalog import load_catalog
from test_catalogs import write_table


@pytest.fixture(scope="module")
def pooled(postgres):
    """A URI without its scheme. All clients share one connection, a transaction at a time."""
    with closing(psycopg2.connect(f"postgresql://{postgres}")) as connection:
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE pooled")
    port, own_port = postgres.split(":")[2].split("/")[0], free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), {"user": "nobody"} if os.geteuid() == 0 else {}
        if options:
            shutil.chown(folder, "nobody")
        (folder / "users").write_text('"ice" "pg-secret"\n')
        (folder / "ini").write_text(
            f"[databases]\npooled = host=127.0.0.1 port={port}\n"
            "[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {own_port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        libraries = ":".join(map(str, TOOLS.glob("pgbouncer/usr/lib/*-linux-gnu")))
        command = [TOOLS / "pgbouncer/usr/sbin/pgbouncer", "ini"]
        with server(folder, command, [own_port], env={"LD_LIBRARY_PATH": libraries}, **options):
            yield f"ice:pg-secret@127.0.0.1:{own_port}/pooled"


def test_the_pool_serves_us_and_is_left_as_it_was(pooled, shell, tmp_path):
    properties = {"uri": f"postgresql+psycopg2://{pooled}", "warehouse": str(tmp_path)}
    catalog = load_catalog("c", **properties)
    catalog.create_namespace("ns")
    write_table(catalog, "ns.t")
    shell.attach(properties)
    shell.agrees_with_pyiceberg("ns.t")
    story = shell.story("ns.t")

    def run(sql):
        with closing(psycopg2.connect(f"postgresql://{pooled}")) as connection, connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    # The view has rows only in a transaction that cannot write.
    run("""CREATE SCHEMA "Lake";
           ALTER TABLE iceberg_namespace_properties SET SCHEMA "Lake";
           ALTER TABLE iceberg_tables RENAME TO moved;
           CREATE VIEW "Lake".iceberg_tables AS
             SELECT * FROM moved WHERE current_setting('transaction_read_only') = 'on'""")
    assert "iceberg_tables" in shell.error("SELECT * FROM c.ns.t.refs")
    address = pooled.split("@")[1]
    shell.attach(
        {"uri": f"jdbc:postgresql://{address}?user=ice&password=pg-secret&currentSchema=%22Lake%22"}
    )
    assert shell.story("ns.t") == story
    left = "SELECT current_setting('search_path'), current_setting('transaction_read_only'),"
    left += " count(*) FROM pg_prepared_statements"
    assert run(left) == [('"$user", public', "off", 0)]
