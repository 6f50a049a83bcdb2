"""Other people's servers, found and run on loopback."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[1]
CHART = ROOT / "charts" / "wildtally"
_START_S, _STOP_S = 300, 30
_given_ports: set[int] = set()


class ServerError(Exception):
    pass


class MissingProgramError(ServerError):
    pass


def program(name: str, advice: str = "`make tools` installs it") -> Path:
    # Debian keeps PostgreSQL's server programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [ROOT / ".tools" / "bin", os.environ["PATH"], *debian]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        raise MissingProgramError(f"no {name}: {advice}")
    return Path(found).resolve()


def free_port() -> int:
    """Below the ports of outgoing connections, which could take it while its server is stopped."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given_ports:
                _given_ports.add(port)
                return port


def answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


class Server:
    """Its data, port and log stay from one start to the next. As a context, it runs inside."""

    stop_signal = signal.SIGTERM
    user: str | None = None

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self.log = self.folder / "log"
        self._process: subprocess.Popen[bytes] | None = None

    def command(self) -> Sequence[str | Path]:
        raise NotImplementedError

    def variables(self) -> Mapping[str, str]:
        """All that it is given but PATH, so that no account or server of the caller's leaks in."""
        return {}

    def is_ready(self) -> bool:
        raise NotImplementedError

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Returns once it answers."""
        if self.is_running:
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.variables()},
                user=self.user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        deadline = time.monotonic() + _START_S
        try:
            while not self.is_ready():
                if not self.is_running or time.monotonic() > deadline:
                    ending = self.log.read_text(errors="replace")[-2000:]
                    raise ServerError(f"{type(self).__name__} did not start:\n{ending}")
                time.sleep(0.2)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_S)
        self.kill()

    def kill(self) -> None:
        """Stop as a crash would."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
