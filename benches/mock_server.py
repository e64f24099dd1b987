"""A web server on loopback, for the benchmarks that need a REST catalog."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BufferedIOBase


@contextmanager
def serving(write_reply: Callable[[str, BufferedIOBase], None]) -> Iterator[str]:
    """Gives the address of a server that answers each GET with 200 and the reply to its path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.end_headers()
            write_reply(self.path.partition("?")[0], self.wfile)

    class Server(ThreadingHTTPServer):
        request_queue_size = 300

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
