import pytest

from infra.control_plane import ControlPlane
from infra.services.platform import Platform
from tests.conftest import REFERENCE
from tests.services import running


@pytest.fixture(scope="session")
def platform():
    """PostgreSQL, S3 and an authenticated MLflow. A test that stops one starts it again."""
    with running(Platform) as services:
        yield services


@pytest.fixture
def on_platform(platform, monkeypatch):
    """The platform, with the environment that a step has."""
    for name, value in platform.environment().items():
        monkeypatch.setenv(name, value)
    return platform


@pytest.fixture(scope="module")
def control_plane():
    with running(ControlPlane) as plane:
        yield plane


@pytest.fixture(scope="session")
def specs():
    """Kubeflow's API description and CRDs."""
    if not (REFERENCE / "specs").is_dir():
        pytest.skip("no specifications: set WILDTALLY_REFERENCE to the folder that holds specs/")
    return REFERENCE / "specs"
