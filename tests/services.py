"""Real servers on loopback, started by the tests and stopped after them."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.faults import proxy_for


def missing(what):
    """A developer may lack a server. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgresql_server():
    """The URL of a new PostgreSQL server, with a password, and without a database's name."""
    # Debian keeps the server's programs off the PATH.
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    if not (found := shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *debian]))):
        missing("no pg_ctl: install PostgreSQL (apt-get install postgresql) to run this test")
    programs, port, password = Path(found).resolve().parent, free_port(), secrets.token_hex(8)
    # PostgreSQL will not run as root, and nobody else can enter pytest's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        Path(folder, "password").write_text(password)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)
        run("initdb", "-Utester", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        run("pg_ctl", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "-l", "log", "-w", "start")
        try:
            yield f"postgresql://tester:{password}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


@pytest.fixture
def postgresql(postgresql_server):
    """The URL of an empty database."""
    import psycopg

    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(f"{postgresql_server}/postgres", autocommit=True) as session:
        session.execute(f"CREATE DATABASE {name}")
    return f"{postgresql_server}/{name}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment that reaches a new SeaweedFS."""
    tools = Path(__file__).parents[1] / ".tools" / "bin"
    if not (weed := shutil.which("weed", path=f"{tools}{os.pathsep}{os.environ['PATH']}")):
        missing("no weed: `make tools` installs SeaweedFS")
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    environment = {
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    folder = tmp_path_factory.mktemp("s3")
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=50"),
        *("-s3.port.iceberg=0", "-volume.preStopSeconds=0"),
        *(f"-{name}.port={port}" for name, port in ports.items()),
        *(f"-{name}.port.grpc={free_port()}" for name in ports),
    ]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            from wildtally.storage import s3

            for name, value in {**environment, "WILDTALLY_PATIENCE_S": "60"}.items():
                patch.setenv(name, value)
            s3.call("tests", lambda client: client.create_bucket(Bucket="tests"))
            patch.undo()
            yield environment
        finally:
            server.kill()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder in S3, with the environment set to reach it."""
    from wildtally.storage.places import S3Path

    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return S3Path("tests", secrets.token_hex(4))


@pytest.fixture
def s3_proxy(s3, monkeypatch):
    """Requests to S3 pass through this, which counts them and can lose some."""
    with proxy_for(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
