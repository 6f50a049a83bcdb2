import multiprocessing
import os

import pytest

from tests.s3_inputs.outside import Outside
from wildtally.storage import prefetch, transfers


@pytest.fixture(autouse=True)
def own_workspace(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def mirror(s3, tmp_path):
    """Copy a folder to S3, where it is then the `s3` folder."""

    def upload(folder=tmp_path):
        transfers.upload(folder, s3)

    return upload


@pytest.fixture(scope="module")
def outside():
    with Outside(ctx=multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.fixture
def gdal_proxy(s3, outside, monkeypatch):
    proxy = outside.proxy_for(os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url())
    return proxy


@pytest.fixture
def by_window(monkeypatch):
    """Every raster counts as large."""
    monkeypatch.setattr(prefetch, "SMALL_BYTES", 0)


def listed(proxy):
    return [path for _, path in proxy.requests if "list-type" in path]


def asked(proxy, method="GET", ending=""):
    """The requests for objects."""
    return [p for m, p in proxy.requests if m == method and "?" not in p and p.endswith(ending)]
