import json
import os
import shutil

import pytest

from infra.testcluster import ADDRESS, INSIDE_VARIABLE, STATE
from infra.testcluster.node import running_cluster
from tests.cluster.installing import Platform
from tests.standin.serving import standing_in
from tests.standin.specification import FILE

LAST_RUN = STATE / "last-run"


@pytest.fixture(scope="session")
def platform():
    """The chart, installed and Ready. Every program's and pod's log is left in `LAST_RUN`."""
    if not os.environ.get(INSIDE_VARIABLE):
        pytest.skip("`make test-cluster` runs these")
    shutil.rmtree(LAST_RUN, ignore_errors=True)
    with running_cluster(LAST_RUN) as plane:
        platform = Platform(plane)
        try:
            platform.install()
            yield platform
        finally:
            (LAST_RUN / "pods").mkdir()
            (LAST_RUN / "pods" / "described").write_text(platform.kubectl("describe", "pods"))
            for pod, log in platform.logs().items():
                (LAST_RUN / "pods" / f"{pod}.log").write_text(log)


@pytest.fixture
def kubeflow(platform, reference_data):
    """The stand-in for Kubeflow's API, behind the Service at which the chart looks for it."""
    ports = [{"name": "http", "port": 8888}]
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports}}
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "addressType": "IPv4",
        "endpoints": [{"addresses": [ADDRESS]}],
        "ports": ports,
    }
    metadata = {"name": "ml-pipeline", "labels": {"kubernetes.io/service-name": "ml-pipeline"}}
    for part in (service, endpoints):
        platform.kubectl("create", "--filename=-", stdin=json.dumps({**part, "metadata": metadata}))
    with standing_in(reference_data.parent / FILE, host=ADDRESS, port=8888) as server:
        yield server.kubeflow
