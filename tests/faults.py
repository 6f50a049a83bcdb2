"""A loopback proxy in front of one of the tests' own servers, which loses what it is told to."""

import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from wildtally.errors import StoreError

_ARCHIVED = b"<Error><Code>InvalidObjectState</Code><Message>Not valid</Message></Error>"


def _never(method, path):
    return False


@dataclass
class Proxy:
    url: str = ""
    requests: list = field(default_factory=list)
    """Each one's method and path."""
    refuses: Callable = _never
    """The server never hears of these, and the client gets a 503."""
    loses_reply: Callable = _never
    """The server does these, and the client never hears so."""
    cuts_short: Callable = _never
    """The client gets half of the reply's body."""
    archived: Callable = _never
    """The client is told, as Amazon tells it, that these are in cold storage."""
    reply_bytes: list = field(default_factory=list)


def first(times, method, path_ending=""):
    """True of the first requests of a kind."""
    left = iter(range(times))
    return lambda m, p: m == method and p.endswith(path_ending) and next(left, None) is not None


@contextmanager
def cut_short(proxy, method, path_ending):
    """The work meets an outage that outlasts its patience, and must fail."""
    proxy.refuses = lambda m, p: m == method and p.endswith(path_ending)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WILDTALLY_PATIENCE_S", "0.5")
        with pytest.raises(StoreError, match=path_ending):
            yield
    proxy.refuses = _never


@contextmanager
def proxy_for(url):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            proxy.requests.append(asked := (self.command, self.path))
            if proxy.refuses(*asked):
                self.send_error(503)
                return
            if self.command == "GET" and proxy.archived(*asked):
                self.send_response_only(403)
                self.send_header("Content-Length", str(len(_ARCHIVED)))
                self.end_headers()
                self.wfile.write(_ARCHIVED)
                return
            headers = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
            connection = HTTPConnection(urlsplit(url).netloc)
            connection.request(*asked, body, headers)
            reply = connection.getresponse()
            content = reply.read()
            connection.close()
            if proxy.loses_reply(*asked):
                self.close_connection = True
                return
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            if reply.getheader("Content-Length") is None:
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            proxy.reply_bytes.append(len(content))
            if proxy.cuts_short(*asked):
                content, self.close_connection = content[: len(content) // 2], True
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
