"""Follows a page from top to bottom in a copy of the project, as a reader would."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from shutil import copytree
from unittest.mock import Mock

import pandas as pd
import pytest
import yaml

import wildtally
from tests.kubeflow.test_compiled import spec
from tests.manual.pages import PUBLIC_FUNCTIONS, commands, examples
from tests.manual.project import NAME, make_buckets, make_project, register_models
from tests.standin.kubeflow import PARAMETER_TYPES
from tests.typed import assert_typed
from wildtally.datasets.catalog import list_images
from wildtally.kubeflow.pipelines import REFINEMENT, compiled
from wildtally.seasons.archive import list_surveys
from wildtally.storage.files import write_json
from wildtally.storage.paths import as_path
from wildtally.storage.transfers import upload
from wildtally.storage.workspace import METRICS
from wildtally.study.loading import load_study

PLACEHOLDERS = {
    "MODEL": NAME,
    "NAME": NAME,
    "VERSION": "2",
    "INPUT...": "new-survey",
    "DIR": "results",
    "STUDY": "s3://surveys/seals/study.yaml",
    "FILE": "sync.yaml",
    "PATH": "token",
    "URL": "http://cluster",
}
_RESULTS = {
    "train": {"model_uri": "models:/demo-seals/1", "promoted": True, "test": {"mae": 1.5}},
    "crossval": {"by_site": {}, "test": {"mae": 1.5}},
    "season": {"totals": [], "problems": []},
}


class Launched(Exception):
    """A command has come as far as starting its pipeline, or MLflow's UI."""


def check_launch(pipeline, arguments):
    wanted = spec(compiled(pipeline))["root"]["inputDefinitions"]["parameters"]
    assert {name for name in wanted if not wanted[name].get("isOptional")} <= set(arguments)
    for name, value in arguments.items():
        assert type(value) is PARAMETER_TYPES[wanted[name]["parameterType"]]
    study = load_study(arguments["study_uri"], shlex.split(arguments["overrides"]))
    assert all(as_path(image).is_file() for image in list_images(study.images)["image"])
    if pipeline == "season":
        assert list_surveys(study, season=arguments["season"]).surveys


class Reader:
    def __init__(self, request, run, monkeypatch):
        self._request, self._run, self._patch = request, run, monkeypatch
        self._bucket = "s3://"
        self.cluster_for = lambda text: pytest.fail(f"only the platform has a cluster: {text}")

    def follow(self, page, **more_kinds):
        """`more_kinds` check the examples that are not for wildtally itself."""
        found = examples(page)
        self._settle_in()
        if any(re.search(r"s3://|\bSTUDY\b", one.text) for one in found if one.kind != "values"):
            self._fill_buckets()
        # A command stands before the file that it takes.
        for one in sorted(found, key=lambda one: one.kind != "sync"):
            (more_kinds.get(one.kind) or getattr(self, f"_{one.kind}"))(one.text)

    def _settle_in(self):
        project = self._request.getfixturevalue("project")
        copytree(project / "files", Path(), dirs_exist_ok=True)
        Path(".wildtally").symlink_to(project / "workspace")
        self._patch.setenv("WILDTALLY_HOME", str(project / "workspace"))
        # So that what an example gives to MLflow is undone.
        self._patch.setenv("MLFLOW_TRACKING_URI", "")

    def _fill_buckets(self):
        s3 = self._request.getfixturevalue("s3")
        make_buckets(Path("buckets"))
        upload(Path("buckets"), s3)
        self._bucket = f"{s3}/"
        self._patch.setenv("WILDTALLY_STORE", str(s3 / "store"))

    def _on_loopback(self, text, example):
        """Every bucket and every address becomes one of the test's own."""
        text = re.sub(r"https?://[^\s\"']+", lambda _: self.cluster_for(example), text)
        return text.replace("s3://", self._bucket)

    def _study(self, text):
        """A whole study replaces the project's, and a part of one is added to it.

        A first line such as `# in colony/study.yaml` names another file.
        """
        study = Path(named[1] if (named := re.match(r"# in (\S+)", text)) else "study.yaml")
        if "task" not in (settings := yaml.safe_load(text)):
            text = yaml.safe_dump(yaml.safe_load(study.read_text()) | settings)
        study.write_text(self._on_loopback(text, text))
        load_study(study)

    def _sync(self, text):
        Path(PLACEHOLDERS["FILE"]).write_text(self._on_loopback(text, text))

    def _stop_at_servers(self):
        for name in ("tracking.server.tethered", "review.server._listening"):
            self._patch.setattr(f"wildtally.{name}", Mock(side_effect=Launched))

    def _sh(self, script):
        def launch(pipeline, arguments):
            check_launch(pipeline, arguments)
            raise Launched

        self._patch.setattr("wildtally.api.run_locally", launch)
        self._stop_at_servers()
        for words in commands(script):
            line = shlex.join(words).replace("--namespace NAME", "--namespace ecology")
            filled = [PLACEHOLDERS.get(word, word) for word in shlex.split(line)]
            with suppress(Launched):
                code, out, err = self._run(*(self._on_loopback(word, line) for word in filled))
                assert code == 0, f"wildtally {line}\n{out}{err}"
            for sheet in [*Path().glob("*/recount.csv"), *Path().glob("runs/*/season/recount.csv")]:
                pd.read_csv(sheet)[["image"]].assign(count=3).to_csv(sheet, index=False)

    def _python(self, code):
        def launch(pipeline, arguments):
            """The example goes on, with results that have the keys of the pipeline's."""
            check_launch(pipeline, arguments)
            folder = as_path(arguments["output_uri"])
            write_json(folder / METRICS, _RESULTS.get(pipeline, {}))
            write_json(folder / REFINEMENT, {"trained": False, "next": "Recount"})

        def typed(function):
            return lambda *args, **kwargs: assert_typed(function, function(*args, **kwargs))

        self._patch.setattr("wildtally.api.run_locally", launch)
        self._stop_at_servers()
        given = {"url": self.cluster_for(code)} if re.search(r"\burl\b", code) else {}
        with self._patch.context() as patch, suppress(Launched):
            for function in PUBLIC_FUNCTIONS:
                if function.__name__ in dir(wildtally):
                    patch.setitem(vars(wildtally), function.__name__, typed(function))
            exec(self._on_loopback(code, code), given)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WILDTALLY_HOME", str(folder / "workspace"))
        make_project(folder / "files")
        register_models()
    return folder


@pytest.fixture
def reader(request, wildtally, monkeypatch):
    return Reader(request, wildtally, monkeypatch)
