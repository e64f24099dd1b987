"""Azurite, Microsoft's emulator of Azure Storage."""

import base64
import os
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from conftest import TOOLS, free_port, server
from mocks import cataloged, serving
from pyiceberg.catalog import load_catalog
from test_catalogs import write_table

ACCOUNT, KEY = "lake", base64.b64encode(b"a key of the account").decode()


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    """Its endpoint, a connection string, and a table in a container that anyone may read."""
    port = free_port()
    command = ["node", TOOLS / "azurite-3.35.0/node_modules/.bin/azurite-blob", "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    command += ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    env = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with server(tmp_path_factory.mktemp("azurite"), command, [port], env=env):
        endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
        connection = f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={KEY};"
        connection += f"BlobEndpoint={endpoint};"
        BlobServiceClient.from_connection_string(connection).create_container(
            "box", public_access="blob"
        )
        properties = {
            "adls.connection-string": connection,
            "warehouse": f"abfss://box@{ACCOUNT}.dfs.core.windows.net/w",
        }
        catalog = load_catalog("c", uri="sqlite:///:memory:", **properties)
        catalog.create_namespace("ns")
        yield endpoint, connection, write_table(catalog, "ns.t")


def test_each_way_in(azurite, shell):
    endpoint, connection, table = azurite
    sas = generate_container_sas(
        ACCOUNT, "box", KEY, permission="rl", expiry=datetime.now(UTC) + timedelta(hours=1)
    )
    of_pyarrow = {
        "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
        "adls.account-name": ACCOUNT,
        "adls.account-key": KEY,
    }
    for service in ("blob", "dfs"):
        of_pyarrow |= {
            f"adls.{service}-storage-authority": endpoint.split("/")[2],
            f"adls.{service}-storage-scheme": "http",
        }
    with serving(lambda request: cataloged(request, table)) as uri:
        for properties in [
            {"adls.connection-string": connection},
            {"adls.connection-string": f"BlobEndpoint={endpoint};SharedAccessSignature={sas}"},
        ]:
            shell.attach({"uri": uri} | properties)
            shell.agrees_with_pyiceberg("ns.t")
        story = shell.story("ns.t")
        # PyIceberg reaches an `account-host` by HTTPS only.
        # PyArrow takes `box@account` for a container.
        host = {"uri": uri, "adls.account-host": endpoint}
        for properties in [
            host | {"adls.account-key": KEY},
            host | {"adls.credential": sas},
            host | {"adls.anon": "true"},
            {"uri": uri} | of_pyarrow,
        ]:
            shell.attach(properties)
            assert shell.story("ns.t") == story, properties
        # Anyone may read a file, but not list them.
        shell.attach(host | {"adls.anon": "true"})
        assert "cannot list" in shell.error("SELECT * FROM c.ns.t.orphan_files")

        wrong = base64.b64encode(b"the wrong key").decode()
        shell.attach({"uri": uri, "adls.connection-string": connection.replace(KEY, wrong)})
        error = shell.error("SHOW ALL; SELECT * FROM c.ns.t.orphan_files")
        assert "access denied" in error and wrong not in error
