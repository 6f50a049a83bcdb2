import pytest
import yaml

from tests.cli.test_commands import wildtally  # noqa: F401
from tests.conftest import REFERENCE
from tests.standin.serving import standing_in
from tests.standin.specification import FILE
from wildtally.kubeflow import client, runs
from wildtally.kubeflow.cluster import TOKEN_VARIABLE


@pytest.fixture
def swagger(monkeypatch):
    if not (REFERENCE / FILE).is_file():
        pytest.skip(f"no specification: set WILDTALLY_REFERENCE to the folder that holds {FILE}")
    monkeypatch.setattr(client, "SETTLING_S", 0.5)
    monkeypatch.setattr(runs, "POLL_S", 0)
    for name in (TOKEN_VARIABLE, "WILDTALLY_KUBEFLOW_URL"):
        monkeypatch.delenv(name, raising=False)
    return REFERENCE / FILE


@pytest.fixture
def server(swagger):
    with standing_in(swagger) as server:
        yield server


@pytest.fixture
def shared_server(swagger):
    """One with many users."""
    with standing_in(swagger, namespace="ecology", token="t0ken.of.ours") as server:
        yield server


@pytest.fixture
def store(s3, monkeypatch):
    monkeypatch.setenv("WILDTALLY_STORE", str(s3 / "store"))
    return s3 / "store"


@pytest.fixture
def study(s3):
    """The URI of a study that is wholly on S3."""
    text = b"name: seals\ntask: regression\nimages: photos\nsurveys: 'archive/{season}/*.jpg'"
    (s3 / "study.yaml").write_bytes(text)
    return str(s3 / "study.yaml")


@pytest.fixture
def chart(tmp_path):
    """Writes the file that the chart would give to `sync`."""

    def write(*schedules, owner="platform", image="example.org/wildtally:1"):
        defaults = {
            "image": image,
            "secret": "steps",
            "tolerations": [{"key": "gpu", "operator": "Exists", "tolerationSeconds": 60}],
            "node_selector": {"fast": "y"},
        }
        usual = {"cron": "0 3 * * 1", "study_uri": "s3://surveys/study.yaml"}
        listed = [{**usual, **schedule} for schedule in schedules] or None
        written = {"owner": owner, "service_account": "runner", "defaults": defaults}
        (file := tmp_path / "sync.yaml").write_text(
            yaml.safe_dump({**written, "schedules": listed})
        )
        return file

    return write
