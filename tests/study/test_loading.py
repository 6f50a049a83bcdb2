import re
from pathlib import Path

import pytest

from wildtally.errors import WildtallyError
from wildtally.study.loading import load_study, setting_names
from wildtally.study.settings import LabelSource, Study

ROOT = Path(__file__).parents[2]
SHORTEST = "name: seals\ntask: regression\nimages: images.csv\n"


@pytest.fixture
def load(tmp_path):
    def load(more="", *overrides):
        (tmp_path / "study.yaml").write_text(SHORTEST + more, encoding="utf-8")
        return load_study(tmp_path, overrides)

    return load


def test_an_override_beats_the_file_which_beats_the_recipe(load):
    study = load("recipe: paper\ntraining: {epochs: 7, batch_size: 4}", "training.epochs=3")
    training = study.training
    assert (training.epochs, training.batch_size, training.frozen_epochs) == (3, 4, 50)


def test_paths_start_from_the_study_and_names_stay_text(load, tmp_path):
    study = load("labels: [a.csv, {path: 'b\\c.csv', site: 007, observer: no, season: 2024-01-02}]")
    assert study.images == str(tmp_path / "images.csv")
    assert study.labels[1] == LabelSource(
        path=str(tmp_path / "b/c.csv"), site="007", observer="no", season="2024-01-02"
    )


def test_a_section_with_nothing_under_it_changes_nothing(load):
    assert load("training:\n  # epochs: 3\n") == load()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("training: {epoch: 3}", r"did you mean `training\.epochs`"),
        ("training: {epochs: 0}", r"`training\.epochs`: .*greater than 0"),
        ("name: twice", "'name' is given twice"),
        ("match_radius: 6", "give a positive number and its unit"),
        ("labels: {site}/a.csv", "single quotes"),
        ("recipe: best", "default or fast or paper"),
        ("split: {blocks: true}", "is for detection"),
        ("seed: " + "[" * 600, "nested too deeply"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "alias",
        ),
        ("#" * 2**20, "limit of 1 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_study_is_refused_with_its_file_and_cause(load, more, message):
    with pytest.raises(WildtallyError, match=message) as error:
        load(more)
    assert "study.yaml" in str(error.value) or "unit" in message


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*.yaml")), ids=lambda path: path.stem)
def test_the_example_studies_load_and_survive_being_stored(path):
    study = load_study(path)
    assert Study.model_validate(study.model_dump(mode="json")) == study


def test_the_reference_names_every_setting():
    reference = (ROOT / "docs/studies.md").read_text(encoding="utf-8")
    names = [*setting_names(), *LabelSource.model_fields]
    named = set(re.findall(r"`([\w.]+)`", reference)) - {"model", "training", "split"}
    assert [name for name in names if not named & {name, name.rpartition(".")[0]}] == []
