import functools
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.services import postgresql, postgresql_server, s3, s3_proxy, s3_server  # noqa: F401

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")

REFERENCE = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def reference_data():
    if not (REFERENCE / "data").is_dir():
        pytest.skip("no reference data: set WILDTALLY_REFERENCE to the folder that holds data/")
    return (REFERENCE / "data").resolve()


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """`tiny_data("seals" or "albatrosses", *overrides)` splits a tiny synthetic survey.

    Its networks start from random weights, so nothing is downloaded. Training writes to the
    workspace: set WILDTALLY_HOME first.
    """
    from wildtally.datasets.splits import Ledger, split_dataset
    from wildtally.datasets.validation import validate_study
    from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
    from wildtally.onboarding.synthetic.seals import make_seal_survey
    from wildtally.study.loading import load_study

    folder = tmp_path_factory.mktemp("tiny")
    makers = {
        "seals": lambda: make_seal_survey(folder / "seals", n_photos=96, size_px=64),
        "albatrosses": lambda: make_albatross_survey(folder / "albatrosses", size_px=320),
    }

    def split(survey, *overrides):
        if not (folder / survey).exists():
            makers[survey]()
        study = load_study(folder / survey, ["model.pretrained=false", *overrides])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WILDTALLY_HOME", str(folder / "workspace"))
            validation = validate_study(study)
        assert not validation.errors
        return split_dataset(validation.dataset, Ledger())[0]

    return split


@pytest.fixture(scope="session", autouse=True)
def session_workspace(tmp_path_factory):
    """No test touches the developer's workspace, MLflow server or AWS account."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WILDTALLY_HOME", str(home := tmp_path_factory.mktemp("workspace")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("WILDTALLY_SEARCH_DATABASE", raising=False)
        for name in [name for name in os.environ if name.startswith("AWS_")] + ["WILDTALLY_STORE"]:
            patch.delenv(name, raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        yield home


@pytest.fixture(scope="session")
def tiny_model(tiny_data, session_workspace):
    """`tiny_model("seals" or "albatrosses")` gives a task and a bundle that has learnt it."""
    from wildtally.tasks.registry import task_for
    from wildtally.training.train import train_bundle

    enough = {
        "seals": ["training.epochs=15"],
        "albatrosses": ["training.epochs=2", "training.crop_px=64"],
    }

    def train(survey, *overrides):
        data = tiny_data(survey, *enough[survey], *overrides)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WILDTALLY_HOME", str(session_workspace))
            return task_for(data), train_bundle(data, on_epoch=lambda _: None)

    return functools.cache(train)
