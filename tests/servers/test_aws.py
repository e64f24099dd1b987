"""SigV4, remote signing, regions and roles. botocore checks our signatures, or makes them."""

import json
import re
import threading
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from conftest import KEY, SECRET
from mocks import cataloged, refusal, serving, stored, table_in_folder
from pyiceberg.catalog import load_catalog
from test_catalogs import write_table

KEYS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def scope_of(request):
    """The key's id, the region and the service."""
    found = re.search(
        "Credential=([^/]*)/[^/]*/([^/]*)/([^/]*)/", request.headers["Authorization"] or ""
    )
    return found.groups() if found else (None, None, None)


def has_botocores_signature(request, region, service):
    header = request.headers["Authorization"] or "SignedHeaders=host,"
    names = re.search("SignedHeaders=([^,]*),", header)[1].split(";")
    url = f"http://{request.headers['Host']}{request.route}?{request.query}"
    headers = {name: request.headers[name] for name in names}
    again = AWSRequest(request.command, url, headers, request.body)
    again.context["timestamp"] = request.headers["X-Amz-Date"] or ""
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
        Credentials(KEY, SECRET), service, region
    )
    signature = signer.signature(
        signer.string_to_sign(again, signer.canonical_request(again)), again
    )
    return header.endswith(f"Signature={signature}")


@pytest.mark.parametrize(
    ("service", "warehouse"),
    [
        ("s3tables", "arn:aws:s3tables:eu-west-1:123456789012:bucket/my-bucket"),
        ("glue", "123456789012:s3tablescatalog/b"),
    ],
)
def test_awss_rest_catalogs_and_a_bucket_that_cannot_be_listed(shell, tmp_path, service, warehouse):
    table, _ = table_in_folder(tmp_path, "s3://abc--table-s3")
    prefix = quote(warehouse, safe="")

    def catalog(request):
        if not has_botocores_signature(request, "eu-west-1", service):
            return 403, {"message": "The request signature we calculated does not match"}
        if request.route == f"/iceberg/v1/{prefix}/namespaces":
            return (
                refusal(400, "no nesting")
                if "parent" in request.query
                else (200, {"namespaces": [["ns"]]})
            )
        if request.route == f"/iceberg/v1/{prefix}/namespaces/ns/tables":
            return 200, {"identifiers": [{"namespace": ["ns"], "name": "t"}]}
        return cataloged(request, table, {"prefix": prefix})

    def bucket(request):
        # S3 Tables allows GetObject and HeadObject, and nothing on the bucket itself.
        if request.route.count("/") < 2 or "list-type" in request.query:
            return 405, b"<Error><Code>MethodNotAllowed</Code></Error>"
        return (
            stored(request, tmp_path)
            if has_botocores_signature(request, "eu-west-1", "s3")
            else (403, b"")
        )

    with serving(catalog) as uri, serving(bucket) as endpoint:
        properties = {
            "type": "rest",
            "uri": f"{uri}/iceberg",
            "warehouse": warehouse,
            "s3.endpoint": endpoint,
        }
        properties |= {
            "rest.sigv4-enabled": "true",
            "rest.signing-name": service,
            "rest.signing-region": "eu-west-1",
        }
        shell.env |= KEYS
        # Without a region, PyIceberg would ask AWS for it.
        shell.attach(properties | {"s3.region": "eu-west-1"})
        shell.agrees_with_pyiceberg("ns.t")
        shell.attach(properties)
        audit = "SELECT count(*) > 9, bool_or(missing) FROM c.all_tables.reachable_files"
        assert shell.rows(f"SET iceberg.history = 'all'; {audit}") == [(True, False)]
        assert "S3 Tables" in shell.error("SELECT * FROM c.ns.t.orphan_files")
        shell.env["AWS_SECRET_ACCESS_KEY"] = "wrong-secret"
        assert "access denied" in shell.error("SELECT * FROM c.ns.t.refs")


@pytest.fixture(scope="module")
def in_seaweed(seaweed):
    catalog = load_catalog(
        "c", uri="sqlite:///:memory:", warehouse="s3://lake/signed", **seaweed[0]
    )
    catalog.create_namespace("ns")
    return write_table(catalog, "ns.t"), {
        key: seaweed[0][key] for key in ("s3.endpoint", "s3.region")
    }


def signed(request):
    asked = json.loads(request.body)
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    unsigned = AWSRequest(asked["method"], asked["uri"], headers)
    S3SigV4Auth(Credentials(KEY, SECRET), "s3", asked["region"]).add_auth(unsigned)
    added = {name: [value] for name, value in unsigned.headers.items() if name not in headers}
    return 200, {"uri": asked["uri"], "headers": added}


def test_the_catalog_signs_for_the_real_s3_server(in_seaweed, shell):
    table, s3 = in_seaweed
    # What Lakekeeper sends, and then what the spec now asks for.
    older = {
        "s3.remote-signing-enabled": "true",
        "s3.signer": "S3V4RestSigner",
        "s3.signer.endpoint": "v1/signer/t/v1/aws/s3/sign",
    }
    older |= {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    newer = {"properties": {"table": "7"}, "headers": {"X-Signer": ["a"]}}
    reply = {"config": s3 | older}

    def catalog(request):
        if request.headers["Authorization"] != "Bearer good-token":
            return refusal(401, "who are you?")
        if request.route == f"/{older['s3.signer.endpoint']}":
            return signed(request)
        if request.route == "/v1/w/namespaces/ns/tables/t/sign":
            is_whole = (
                json.loads(request.body)["properties"] == newer["properties"]
                and request.headers["X-Signer"] == "a"
            )
            return signed(request) if is_whole else refusal(403, "not as told")
        return cataloged(request, table, {"prefix": "w"}, **reply)

    with serving(catalog) as uri:
        shell.attach({"uri": uri, "token": "good-token"})
        shell.agrees_with_pyiceberg("ns.t")
        story, reply = shell.story("ns.t"), {"config": s3, "remote-signing-config": newer}
        assert shell.story("ns.t") == story
        assert shell.rows(
            "SET iceberg.orphan_age_ms = 0; SELECT count(*) FROM c.ns.t.orphan_files"
        ) == [(0,)]


@pytest.mark.parametrize("answer", [(404, b"no such route"), refusal(403, "may not sign")])
def test_the_users_own_keys_serve_where_the_catalog_does_not_sign(in_seaweed, shell, answer):
    table, s3 = in_seaweed
    config = s3 | {"s3.remote-signing-enabled": "true"}
    with serving(
        lambda it: answer if it.command == "POST" else cataloged(it, table, config=config)
    ) as uri:
        shell.attach({"uri": uri})
        error = shell.error("SELECT * FROM c.ns.t.files")
        assert "no AWS credentials" in error and (
            "may not sign" in error or "has no signer" in error
        )
        write_keys(shell, KEY)
        story = shell.story("ns.t")
        (shell.home / ".aws/credentials").unlink()
        shell.env |= KEYS
        assert shell.story("ns.t") == story


def write_keys(shell, key):
    (shell.home / ".aws").mkdir(exist_ok=True)
    (shell.home / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n"
    )


def versions(table):
    return (
        f"SELECT count(properties) FROM iceberg_table_properties_log('{table.metadata_location}')"
    )


def test_a_bucket_is_followed_to_its_region_through_a_proxy(shell, tmp_path):
    table, story = table_in_folder(tmp_path, "s3://lake/w")
    refused = []

    def proxy(request):
        is_there = request.headers["Host"] == "s3.eu-west-2.amazonaws.localhost"
        if is_there and has_botocores_signature(request, "eu-west-2", "s3"):
            return stored(request, tmp_path)
        refused.append(scope_of(request)[1])
        return (
            301,
            b"<Error><Code>PermanentRedirect</Code></Error>",
            {"x-amz-bucket-region": "eu-west-2"},
        )

    with serving(proxy) as address, serving(lambda request: cataloged(request, table)) as uri:
        shell.env |= KEYS | {"AWS_REGION": "us-west-1"}
        properties = {
            "uri": uri,
            "s3.proxy-uri": address,
            "s3.endpoint": "http://s3.us-west-1.amazonaws.localhost",
        }
        shell.attach(properties)
        assert shell.story("ns.t") == story and set(refused) == {"us-west-1"}
        shell.attach(properties | {"s3.region": "us-west-1"})
        assert "the bucket is in eu-west-2" in shell.error("SELECT * FROM c.ns.t.files")
        shell.attach(properties | {"s3.region": "us-west-1", "s3.resolve-region": "true"})
        assert shell.story("ns.t") == story


def test_keys_that_a_tool_renewed_in_the_profile_are_picked_up(shell, tmp_path):
    table, _ = table_in_folder(tmp_path, "s3://lake/w")
    renews, one_at_a_time = False, threading.Lock()

    def bucket(request):
        if scope_of(request)[0] == "new":
            return stored(request, tmp_path)
        with one_at_a_time:
            if renews and "old" in (shell.home / ".aws/credentials").read_text():
                write_keys(shell, "new")
        return 400, b"<Error><Code>ExpiredToken</Code></Error>"

    write_keys(shell, "old")
    with serving(bucket) as endpoint:
        shell.env |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "r"}
        assert "ExpiredToken" in shell.error(versions(table))
        renews = True
        assert shell.rows(versions(table)) == [(6,)]


@pytest.mark.parametrize("key", ["s3.role-arn", "client.role-arn"])
def test_a_role_is_assumed_for_s3(glue, shell, tmp_path, key):
    table, story = table_in_folder(tmp_path, "s3://lake/w")

    def bucket(request):
        is_role = (
            scope_of(request)[0].startswith("ASIA") and request.headers["x-amz-security-token"]
        )
        return stored(request, tmp_path) if is_role else (403, b"")

    with serving(bucket) as endpoint, serving(lambda request: cataloged(request, table)) as uri:
        # moto serves STS too.
        shell.env |= KEYS | {"AWS_ENDPOINT_URL_STS": glue["glue.endpoint"]}
        properties = {"uri": uri, "s3.endpoint": endpoint, "s3.region": "us-east-1"}
        shell.attach(properties)
        assert "access denied" in shell.error("SELECT * FROM c.ns.t.files")
        shell.attach(properties | {key: "arn:aws:iam::123456789012:role/auditor"})
        assert shell.story("ns.t") == story
        shell.env["AWS_ENDPOINT_URL_STS"] = uri
        assert "cannot assume the role" in shell.error("SELECT * FROM c.ns.t.files")


def test_an_ip_address_takes_the_bucket_in_its_path(in_seaweed, shell):
    table, s3 = in_seaweed
    with serving(lambda request: cataloged(request, table)) as uri:
        shell.env |= KEYS
        shell.attach({"uri": uri, "s3.path-style-access": "false"} | s3)
        shell.agrees_with_pyiceberg("ns.t")
