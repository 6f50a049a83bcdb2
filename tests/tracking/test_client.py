import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from wildtally import list_models
from wildtally.errors import WildtallyError


class HangingUp(BaseHTTPRequestHandler):
    def do_GET(self):
        self.close_connection = True


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), HangingUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http", "postgresql+misspelt"])
def test_a_server_that_fails_gives_a_message_without_its_password(scheme, port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://ana:hunter2@127.0.0.1:{port}")
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0")
    with pytest.raises(WildtallyError, match="MLflow says") as caught:
        list_models()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
