"""Each way to sign in to a REST catalog. The catalog is a mock, and PyIceberg must get in too."""

import base64
import json
import ssl
import subprocess
from urllib.parse import unquote

import pytest
from mocks import cataloged, refusal, serving, stored, table_in_folder

TOKEN = {"access_token": "good-token", "token_type": "bearer", "expires_in": 3600}
REFS = "SELECT * FROM c.ns.t.refs"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return table_in_folder("/", f"file://{tmp_path_factory.mktemp('warehouse')}")


def guarded(table, issue):
    """A catalog that wants the token, beside `issue`, which answers all other routes."""

    def answer(request):
        if not request.route.startswith(("/v1/config", "/v1/namespaces")):
            return issue(request) or (401, {"error": "invalid_client"})
        is_in = request.headers["Authorization"] == "Bearer good-token"
        return cataloged(request, table) if is_in else refusal(401, "who are you?")

    return serving(answer)


def test_polaris_takes_its_realm_from_a_header_of_the_token_request(local, shell):
    form = {"grant_type": "client_credentials", "client_id": "id", "client_secret": "s3cret"}
    form |= {"scope": "PRINCIPAL_ROLE:ALL"}

    def issue(request):
        return request.headers["Polaris-Realm"] == "EU" and request.form == form and (200, TOKEN)

    with guarded(local[0], issue) as uri:
        properties = {"uri": uri, "credential": "id:s3cret", "scope": form["scope"]}
        shell.attach(properties | {"header.Polaris-Realm": "EU"})
        shell.agrees_with_pyiceberg("ns.t")
        shell.attach(properties)
        assert "invalid_client" in shell.error(REFS)


@pytest.mark.parametrize("scope", [{}, {"scope": "read write"}])
def test_auth_type_oauth2_uses_http_basic_and_no_default_scope(local, shell, scope):
    def issue(request):
        is_known = (
            request.headers["Authorization"] == f"Basic {base64.b64encode(b'id:s&=').decode()}"
        )
        return (
            is_known
            and request.form == {"grant_type": "client_credentials", **scope}
            and (200, TOKEN)
        )

    with guarded(local[0], issue) as uri:
        oauth2 = {"client_id": "id", "client_secret": "s&=", "token_url": f"{uri}/token", **scope}
        shell.attach({"uri": uri, "auth": {"type": "oauth2", "oauth2": oauth2}})
        shell.agrees_with_pyiceberg("ns.t")


def test_entra_by_the_cli_an_application_and_a_managed_identity(local, shell):
    scope, asked = "api://catalog/.default", []

    def issue(request):
        asked.append((request.route, request.form, unquote(request.query)))
        return request.form.get("client_secret") != "wrong-secret" and (200, TOKEN)

    reply = json.dumps({"accessToken": "good-token", "expires_on": 4e9})
    az = shell.home / "az"
    az.write_text(f"#!/bin/sh\ncase \"$*\" in *api://catalog*) echo '{reply}';; *) exit 1;; esac\n")
    az.chmod(0o755)
    with guarded(local[0], issue) as uri:
        shell.attach({"uri": uri, "auth": {"type": "entra", "entra": {"scopes": [scope]}}})
        # Neither client may leave loopback.
        shell.env |= {"AZURE_AUTHORITY_HOST": uri, "AZURE_POD_IDENTITY_AUTHORITY_HOST": uri}
        base = shell.env | {"PATH": str(shell.home)}
        shell.env = base | {"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential"}
        shell.env |= {"AZURE_AUTHORITY_HOST": uri.replace("http", "https")}
        shell.agrees_with_pyiceberg("ns.t")
        shell.env["PATH"] = str(shell.home / "empty")
        assert "az login" in shell.error(REFS) and not asked

        shell.env = base
        shell.rows(REFS)
        assert asked.pop()[::2] == (
            "/metadata/identity/oauth2/token",
            "api-version=2018-02-01&resource=api://catalog",
        )
        application = base | {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "app"}
        (shell.home / "jwt").write_text("of-kubernetes\n")
        for variable, value, key, sent in [
            ("AZURE_CLIENT_SECRET", "s3cret", "client_secret", "s3cret"),
            (
                "AZURE_FEDERATED_TOKEN_FILE",
                f"{shell.home}/jwt",
                "client_assertion",
                "of-kubernetes",
            ),
        ]:
            shell.env = application | {variable: value}
            shell.rows(REFS)
            route, form, _ = asked.pop()
            assert (route, form[key], form["scope"]) == ("/tenant/oauth2/v2.0/token", sent, scope)
        shell.env = application | {"AZURE_CLIENT_SECRET": "wrong-secret"}
        error = shell.error(REFS)
        assert "invalid_client" in error and "wrong-secret" not in error and len(asked) == 1


AWS_PROOF = "urn:ietf:params:aws:token-type:aws4_request"


def google_issuer(asked):
    def issue(request):
        asked.append(request.form)
        if request.route == "/subject":
            return request.headers["Flavor"] == "yes" and (200, {"id": "outside-token"})
        if request.route.endswith(":generateAccessToken"):
            reply = {"accessToken": "good-token", "expireTime": "2100-01-01T00:00:00Z"}
            return request.headers["Authorization"] == "Bearer first-token" and (200, reply)
        proof = request.form.get("subject_token") or request.form.get("refresh_token") or ""
        is_known = proof == "outside-token" or "AWS4-HMAC-SHA256 Credential=aws-id/" in unquote(
            proof
        )
        token = "first-token" if request.route == "/first" else "good-token"
        return is_known and (200, TOKEN | {"access_token": token})

    return issue


def google_files(uri, home):
    (home / "subject").write_text("outside-token")
    external = {"type": "external_account", "audience": "//iam.googleapis.com/pool"}
    external |= {
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{uri}/token",
    }
    by_file = external | {"credential_source": {"file": f"{home}/subject"}}
    as_json = {"type": "json", "subject_token_field_name": "id"}
    by_url = {"url": f"{uri}/subject", "headers": {"Flavor": "yes"}, "format": as_json}
    of_aws = {"environment_id": "aws1", "region_url": f"{uri}/none", "url": f"{uri}/none"}
    of_aws["regional_cred_verification_url"] = (
        "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
    )
    user = {
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "s",
        "refresh_token": "outside-token",
    }
    of_account = f"{uri}/v1/projects/-/serviceAccounts/a@b:generateAccessToken"
    impersonation = {"service_account_impersonation_url": of_account}
    return {
        "file": by_file,
        "url": external | {"credential_source": by_url},
        "aws": external | {"credential_source": of_aws, "subject_token_type": AWS_PROOF},
        "impersonating": by_file | impersonation | {"token_url": f"{uri}/first"},
        "user": user | {"token_uri": f"{uri}/token"},
        "user, impersonating": impersonation
        | {
            "type": "impersonated_service_account",
            "source_credentials": user | {"token_uri": f"{uri}/first"},
        },
    }


@pytest.mark.parametrize(
    "kind", ["file", "url", "aws", "impersonating", "user", "user, impersonating"]
)
def test_googles_credentials_serve_the_catalog_and_gcs(local, shell, tmp_path, kind):
    in_gcs, story = table_in_folder(tmp_path, "gs://lake/w")
    issue, file = google_issuer([]), shell.home / "google.json"

    def issue_or_store(request):
        if not request.route.startswith("/lake/"):
            return issue(request)
        sent = request.headers["Authorization"], request.headers["x-goog-user-project"]
        return stored(request, tmp_path) if sent == ("Bearer good-token", "payer") else (403, b"")

    shell.env |= {
        "AWS_ACCESS_KEY_ID": "aws-id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "AWS_REGION": "eu-west-1",
    }
    shell.env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "GOOGLE_CLOUD_PROJECT": "payer"}
    with guarded(in_gcs, issue_or_store) as uri:
        file.write_text(json.dumps(google_files(uri, shell.home)[kind]))
        gcs = {"gcs.service.host": uri, "gcs.requester-pays": "true", "gcs.project-id": "payer"}
        shell.attach({"uri": uri, "auth": {"type": "google"}} | gcs)
        assert shell.story("ns.t") == story
    # Google's library takes a user's token to Google's own host, whatever the file says, and
    # impersonates only over HTTPS.
    if kind in ("file", "url", "aws"):
        with guarded(local[0], issue) as uri:
            file.write_text(json.dumps(google_files(uri, shell.home)[kind]))
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            shell.attach({"uri": uri, "auth": {"type": "google", "google": {"scopes": scopes}}})
            shell.agrees_with_pyiceberg("ns.t")


def test_a_client_certificate(local, shell, tmp_path):
    def issue(name, *more):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name}".split()
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *more]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    issue("ca", "-addext", "keyUsage=keyCertSign")
    leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("server", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", *leaf)
    (tmp_path / "both.pem").write_text(
        "".join((tmp_path / it).read_text() for it in ("client.key", "client.pem"))
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(lambda request: cataloged(request, local[0]), tls) as uri:
        trust = {"cabundle": f"{tmp_path}/ca.pem"}
        for client in [{"cert": "client.pem", "key": "client.key"}, {"cert": "both.pem"}]:
            files = {key: f"{tmp_path}/{name}" for key, name in client.items()}
            shell.attach({"uri": uri, "ssl": trust | {"client": files}})
            shell.agrees_with_pyiceberg("ns.t")
        shell.attach({"uri": uri, "ssl": trust})
        assert uri in shell.error(REFS)
        shell.attach({"uri": uri, "ssl": trust | {"client": {"cert": f"{tmp_path}/client.pem"}}})
        assert "ssl.client.key" in shell.error(REFS)
