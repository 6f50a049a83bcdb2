"""A stand-in for Kubeflow's API, which holds every request and reply to the specification.

python -m tests.standin.serving SWAGGER_FILE PORT
"""

import json
import sys
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.standin.kubeflow import Kubeflow, RefusedError
from tests.standin.specification import Specification


@dataclass
class StandIn:
    kubeflow: Kubeflow
    token: str = ""
    url: str = ""
    operations: list = field(default_factory=list)
    authorisations: set = field(default_factory=set)
    violations: list = field(default_factory=list)
    mishap: Callable = lambda operation: None
    """What befalls a request: a status in place of the work, or one of these.

    "unheard": the line drops before the work. "lost": it drops after. "late": it drops, and the
    work is done a moment later.
    """


@contextmanager
def standing_in(swagger, *, namespace="", token="", host="127.0.0.1", port=0):
    """A fault in a request is answered with 400, and raised again at the end."""
    specification, lock = Specification(swagger), threading.Lock()
    server = StandIn(Kubeflow(namespace), token)

    def work(name, operation, arguments):
        with lock:
            reply = getattr(server.kubeflow, name)(**arguments)
            specification.check(reply, operation["responses"]["200"]["schema"])
            return json.dumps(reply)

    def answer(method, target, headers, content):
        kind = headers.get("Content-Type", "")
        operation, arguments = specification.read_request(method, target, kind, content)
        server.operations.append(name := operation["operationId"].split("_")[-1])
        server.authorisations.add(given := headers.get("Authorization"))
        if isinstance(mishap := server.mishap(name), int):
            raise RefusedError(mishap, "as the test asked")
        if server.token and given != f"Bearer {server.token}":
            raise RefusedError(401, f"Failed to authenticate {given}")
        if mishap == "late":
            threading.Timer(0.1, work, [name, operation, arguments]).start()
        reply = None if mishap in ("late", "unheard") else work(name, operation, arguments)
        return None if mishap else reply

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, reply = 200, answer(self.command, self.path, self.headers, content)
            except RefusedError as refusal:
                status, reply = refusal.args[0], json.dumps({"message": refusal.args[1]})
            except Exception as fault:
                server.violations.append(f"{self.command} {self.path}: {fault!r}")
                status, reply = 400, json.dumps({"message": repr(fault)})
            if reply is not None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(reply)))
                if status in (302, 307):
                    self.send_header("Location", f"{server.url}/sign-in?state=private")
                self.end_headers()
                self.wfile.write(reply.encode())

        do_GET = do_POST = do_DELETE = do_PATCH = do_PUT = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, port), Handler) as http:
        server.url = f"http://{host}:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
    assert not server.violations


def befalling(operation, *mishaps):
    """The next requests of one kind meet these, and later ones go well."""
    left = iter(mishaps)
    return lambda name: next(left, None) if name == operation else None


if __name__ == "__main__":
    with standing_in(Path(sys.argv[1]), port=int(sys.argv[2])):
        threading.Event().wait()
