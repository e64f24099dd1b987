"""Mocks of what no real server here offers, and tables that PyIceberg writes for them."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from pyarrow.fs import LocalFileSystem
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from test_catalogs import write_table


class FolderIO(PyArrowFileIO):
    """Keeps the files of any location in a local folder, under the location's path."""

    def new_input(self, location):
        path = Path(self.properties["folder"], urlsplit(location).path.lstrip("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        return PyArrowFile(fs=LocalFileSystem(), location=location, path=str(path))

    new_output = new_input


def table_in_folder(folder, warehouse):
    """The table `ns.t`, which says that it lies in `warehouse`, and what `Shell.story` must be."""
    properties = {"py-io-impl": "mocks.FolderIO", "folder": str(folder), "warehouse": warehouse}
    catalog = load_catalog("c", uri="sqlite:///:memory:", **properties)
    catalog.create_namespace("ns")
    table = write_table(catalog, "ns.t")
    files = [
        *(entry.metadata_file for entry in table.metadata.metadata_log),
        table.metadata_location,
    ]
    log = [json.load(table.io.new_input(file).open())["properties"] for file in files]
    return table, [log, sorted(task.file.file_path for task in table.scan().plan_files())]


@contextmanager
def serving(answer, tls=None):
    """Yields a URL. `answer` takes a request, and gives a status, a body and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.form = dict(parse_qsl(self.body.decode()))
            self.route, self.query = urlsplit(self.path).path, urlsplit(self.path).query
            status, body, *headers = answer(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


def stored(request, folder):
    """An object, as S3 and GCS serve it. The path's first part is the bucket."""
    file = Path(folder, *unquote(request.route).split("/")[2:])
    if not file.is_file():
        return 404, b"<Error><Code>NoSuchKey</Code></Error>"
    whole = file.read_bytes()
    headers = {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "ETag": f'"{len(whole)}"'}
    if "Range" not in request.headers:
        return 200, whole, headers
    low, high = request.headers["Range"].removeprefix("bytes=").split("-")
    start = int(low) if low else max(0, len(whole) - int(high))
    part = whole[start : int(high) + 1 if low and high else None]
    span = f"bytes {start}-{start + len(part) - 1}/{len(whole)}"
    return 206, part, headers | {"Content-Range": span}


def cataloged(request, table, overrides=None, **more):
    """A REST catalog with one table."""
    if request.route.endswith("/v1/config"):
        return 200, {"defaults": {}, "overrides": overrides or {}}
    if not request.route.endswith("/namespaces/ns/tables/t"):
        return 404, b"no such route"
    metadata = json.loads(table.metadata.model_dump_json())
    return 200, {"metadata-location": table.metadata_location, "metadata": metadata, **more}


def refusal(status, message):
    return status, {"error": {"message": message, "type": "NotAuthorizedException", "code": status}}
