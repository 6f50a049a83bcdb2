"""Real servers on loopback, started by the tests and stopped after them."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from infra.programs import MissingProgramError, free_port
from infra.services.postgresql import PostgreSQL
from infra.services.s3 import S3
from tests.faults import proxy_for


def missing(what):
    """A developer may lack a server. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


@contextmanager
def running(make):
    """Run what `make(folder)` gives. PostgreSQL's user cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        try:
            server = make(Path(folder, "server"))
        except MissingProgramError as error:
            missing(str(error))
        with server:
            yield server


@pytest.fixture(scope="session")
def postgresql_server():
    """The URL of a new PostgreSQL server, with a password, and without a database's name."""
    with running(lambda folder: PostgreSQL(folder, free_port(), secrets.token_hex(8))) as server:
        yield server.url


@pytest.fixture
def postgresql(postgresql_server):
    """The URL of an empty database."""
    import psycopg

    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(f"{postgresql_server}/postgres", autocommit=True) as session:
        session.execute(f"CREATE DATABASE {name}")
    return f"{postgresql_server}/{name}"


@pytest.fixture(scope="session")
def s3_server():
    """The environment that reaches a new SeaweedFS."""
    from wildtally.storage import s3

    with running(lambda folder: S3(folder, free_port(), secrets.token_hex(16))) as server:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {**server.environment(), "WILDTALLY_PATIENCE_S": "60"}.items():
                patch.setenv(name, value)
            s3.call("tests", lambda client: client.create_bucket(Bucket="tests"))
            # A bucket's first write makes its volumes, and others meanwhile may get a 500.
            s3.call(
                "tests",
                lambda client: client.put_object(Bucket="tests", Key="first", Body=b"1" * 9999),
            )
        yield server.environment()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder in S3, with the environment set to reach it."""
    from wildtally.storage.paths import S3Path

    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return S3Path("tests", secrets.token_hex(4))


@pytest.fixture
def s3_proxy(s3, monkeypatch):
    """Requests to S3 pass through this, which counts them and can lose some."""
    with proxy_for(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
