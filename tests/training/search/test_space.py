from dataclasses import replace
from importlib.resources import files
from typing import get_args

import pytest
import timm
import yaml
from optuna.distributions import IntDistribution

from wildtally.errors import WildtallyError
from wildtally.study.loading import load_study
from wildtally.study.search import Range
from wildtally.study.settings import NetworkName, Study
from wildtally.training.search.plan import plan_of, with_settings
from wildtally.training.search.space import propose


@pytest.fixture
def load(tmp_path):
    def read(text, *overrides):
        (tmp_path / "study.yaml").write_text(f"name: a\ntask: regression\nimages: a.csv\n{text}")
        return load_study(tmp_path, overrides)

    return read


def test_a_study_is_searched_only_if_it_says_so(load):
    assert load("").search is None
    assert load("search:\n  # trials: 5").search is None
    assert load("search: {}").search.most_trials == 20
    assert load("search: {minutes: 90}").search.most_trials > 100
    assert load("", "search.trials=3").search.most_trials == 3
    assert load("search: {trials: 3}", "search=false").search is None
    assert load("search: true").search.most_trials == 20


def test_a_space_may_be_dotted_nested_or_overridden_and_survives_json(load):
    study = load(
        "search:\n  space:\n    training.loss: [mse]\n    model: {encoder: fixed}",
        "search.space.training.loss=[huber]",
        "search.space.training.augmentation.lighting={low: 0, high: 0.5}",
    )
    assert study.search.space == {
        "training.loss": ["huber"],
        "model.encoder": "fixed",
        "training.augmentation.lighting": Range(low=0, high=0.5),
    }
    assert Study.model_validate_json(study.model_dump_json()) == study


@pytest.mark.parametrize(
    ("search", "said"),
    [
        ("{trails: 3}", "did you mean `search.trials`"),
        ("{trials: 0}", "greater than or equal to 1"),
        ("{trials: 1000000}", "less than or equal to 1000"),
        ("{space: {learning_rate: [0.1]}}", "did you mean `training.learning_rate`"),
        ("{space: {split.val_share: [0.1, 0.2]}}", "cannot vary `split.val_share`"),
        ("{space: {training.devices: [1, 2]}}", "cannot vary `training.devices`"),
        ("{space: {training.loss: [mse, focal]}}", "cannot be focal"),
        ("{space: {training.loss: mse}}", "give a list"),
        ("{space: {training.loss: []}}", "give a list"),
        ("{space: {training.loss: {low: 0, high: 1}}}", "training.loss cannot be 0"),
        ("{space: {model.encoder: {low: 18, high: 50}}}", "not a number"),
        ("{space: {training.batch_size: {low: 1, high: 8}}}", "batch_size cannot be 1"),
        ("{space: {training.weight_decay: {low: 1, high: 0.1}}}", "less than `high`"),
        ("{space: {training.weight_decay: {low: 0, high: 1, log: true}}}", "above 0"),
        ("{epochs: 2, space: {training.epochs: [3, 4]}}", "`search.epochs` cannot"),
    ],
)
def test_a_bad_search_is_refused_when_the_study_is_read(load, search, said):
    with pytest.raises(WildtallyError, match=said):
        load(f"search: {search}")


def test_every_network_has_a_space_of_encoders_that_timm_knows():
    spaces = yaml.safe_load((files("wildtally.study") / "recipes/search.yaml").read_bytes())
    assert set(spaces) == set(get_args(NetworkName))
    encoders = {name for space in spaces.values() for name in space["model.encoder"]}
    assert encoders <= {"plain", *timm.list_pretrained()}


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize(
    ("survey", "papers"),
    [
        ("seals", {"training.loss", "training.learning_rate", "training.batch_size"}),
        ("albatrosses", {"training.focal_gamma", "training.focal_alpha", "training.labels"}),
    ],
)
def test_the_usual_space_covers_the_papers_and_gives_valid_studies(
    searched, survey, papers, recipe
):
    data = searched(survey, f"recipe={recipe}")
    space = plan_of(data).space
    assert {"model.encoder", *papers} <= set(space.distributions)
    assert space.settings(space.own_params()) == space.own
    for seed in range(10):
        settings = space.settings(propose(space, [], seed=seed))
        study = with_settings(data, settings).dataset.study
        assert study.training.learning_rate == settings["training.learning_rate"]
        assert study.search is None


def test_label_sets_are_not_searched_with_one_observer(searched):
    data = searched("albatrosses")
    alone = data.dataset.images.assign(observers=data.dataset.images["observers"].str[:1])
    data = replace(data, dataset=replace(data.dataset, images=alone))
    assert "training.labels" not in plan_of(data).space.distributions


def test_a_study_narrows_and_widens_the_space(searched):
    changes = {
        "model.encoder": "fixed",
        "model.input_size": [["32", "32"], ["64", "64"]],
        "training.batch_size": {"low": "2", "high": "4"},
    }
    space = plan_of(data := searched(space=changes)).space
    assert "model.encoder" not in space.distributions
    assert space.distributions["training.batch_size"] == IntDistribution(2, 4)
    drawn = with_settings(data, space.settings(propose(space, [], seed=0))).dataset.study
    assert drawn.model.input_size in {(32, 32), (64, 64)}
    # The first trial is the study as written, even where the space leaves that out.
    own = with_settings(data, space.settings(space.own_params()))
    assert own.dataset.study == with_settings(data, {}).dataset.study


def test_only_the_budget_may_change_if_a_search_is_to_go_on(searched):
    def digest(*overrides, **search):
        return plan_of(searched("seals", *overrides, **search)).name.rpartition("-")[2]

    assert digest(trials=3) == digest(trials=9, workers=2, minutes=5)
    others = [digest("seed=1"), digest(epochs=1), digest(space={"training.loss": ["mse"]})]
    assert len({digest(), *others}) == 4
