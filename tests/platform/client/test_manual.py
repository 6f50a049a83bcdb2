"""The pages of the manual that need Kubeflow or Helm."""

from itertools import repeat

import pytest
import yaml

from tests.manual.pages import DOCSTRINGS, PAGES, needs_platform
from tests.manual.reader import project, reader  # noqa: F401
from tests.platform.releases import render
from wildtally.kubeflow.cluster import TOKEN_VARIABLE


def renders(values):
    assert render(**yaml.safe_load(values))


def are_granted(rules):
    assert yaml.safe_load(rules)["rules"] == render()["Role/wildtally-training"]["rules"]


@pytest.mark.parametrize(
    "page", [*filter(needs_platform, [*PAGES, *DOCSTRINGS])], ids=lambda page: page.name
)
def test_its_examples_work(page, reader, server, shared_server, monkeypatch):  # noqa: F811
    monkeypatch.setenv(TOKEN_VARIABLE, shared_server.token)
    server.kubeflow.states = shared_server.kubeflow.states = repeat(("SUCCEEDED", []))
    reader.cluster_for = lambda example: (shared_server if "namespace" in example else server).url
    reader.follow(page, values=renders, rules=are_granted)
