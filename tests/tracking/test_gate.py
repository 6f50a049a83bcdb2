from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from wildtally import list_models, promote, rollback
from wildtally.datasets.provenance import Provenance
from wildtally.evaluation.gate import Evidence
from wildtally.tasks.held_out import keep_outcomes
from wildtally.tracking import gate
from wildtally.tracking.gate import pass_gate
from wildtally.tracking.runs import Run


@pytest.fixture(autouse=True)
def _an_image_is_a_group(monkeypatch, registry):
    """The tiny survey has too few passes for a comparison."""
    table = registry.task.data.table
    monkeypatch.setitem(vars(registry.task.data), "table", table.assign(group=table["key"]))


def challenge(registry, bundle):
    return pass_gate(registry.task, bundle, registry.add(bundle))


def champion(registry):
    return [version.version for version in list_models(registry.name) if version.champion]


def test_a_first_model_must_beat_guessing_the_median(registry, monkeypatch):
    outcomes = registry.task.outcomes
    with monkeypatch.context() as patch:
        patch.setattr(registry.task, "outcomes", lambda *it: outcomes(*it).assign(predicted=99))
        assert not challenge(registry, registry.poor).promoted
    assert "does not beat guessing the median" in list_models(registry.name)[0].reason
    assert challenge(registry, registry.good).promoted
    assert champion(registry) == [2]


def test_a_better_challenger_is_promoted(registry):
    promote(registry.name, registry.add(registry.poor))
    verdict = challenge(registry, registry.good)
    assert verdict.promoted, verdict.reason
    assert champion(registry) == [2]
    assert list_models(registry.name)[0].reason == verdict.reason


def test_neither_a_worse_challenger_nor_an_equal_one_is_promoted(registry):
    challenge(registry, registry.twin(registry.good))
    for challenger in (registry.poor, registry.twin(registry.good)):
        assert "no real gain" in challenge(registry, challenger).reason
    assert champion(registry) == [1]


def test_a_proven_model_replaces_an_unproven_one_that_is_no_better(registry, monkeypatch):
    promote(registry.name, registry.add(registry.twin(registry.good, unproven="Too few.")))
    good, poor = (registry.twin(it) for it in (registry.good, registry.poor))
    for standing, challenger, is_promoted in [
        ("unproven", good, False),
        ("proven", registry.twin(good, unproven="Too few."), False),
        ("proven", poor, False),
        ("proven", good, True),
    ]:
        monkeypatch.setattr(gate, "evidence_for", lambda *_, it=standing: Evidence(it, ""))
        assert challenge(registry, challenger).promoted == is_promoted


def test_a_cross_fitted_champion_is_judged_by_its_folds_and_not_by_what_it_learnt(registry):
    samples = registry.task.data.samples("val")
    learnt = {sample.key: sample.picture for sample in samples}
    folds = keep_outcomes(registry.task, registry.poor)
    holder = registry.twin(registry.good, samples=learnt, held_out=folds)
    promote(registry.name, registry.add(holder))
    verdict = challenge(registry, registry.good)
    assert verdict.promoted, verdict.reason
    assert f"on {len(samples)} validation groups" in verdict.reason


def test_a_model_that_was_rolled_back_stays_out_even_if_it_is_trained_again(registry):
    promote(registry.name, registry.add(registry.poor))
    challenge(registry, registry.good)
    assert rollback(registry.name).version == 1
    again = registry.twin(registry.good, fit_digest=registry.good.provenance().fit_digest)
    for challenger in (registry.good, again):
        assert "rolled back" in challenge(registry, challenger).reason
    assert champion(registry) == [1]


def test_images_that_the_champion_trained_on_decide_nothing(registry):
    validation = registry.task.data.samples("val")
    seen = {sample.key: sample.picture for sample in validation[2:]}
    holder = registry.twin(registry.poor, samples=seen)
    assert gate.unseen_by(holder, registry.task.data, "val") == validation[:2]
    promote(registry.name, registry.add(holder))
    assert "Only 2 validation groups" in challenge(registry, registry.good).reason


def test_what_a_champion_saw_is_known_after_the_data_have_changed(registry):
    data = registry.task.data
    first, *rest = data.samples("val")
    same_group = replace(first, key="another", picture="another")
    then = Provenance.of([same_group], fit_digest="", data_digest="the data of last year")
    holder = registry.twin(registry.poor, samples=then.samples, groups=then.groups)
    Run.start(registry.name, pipeline="train").tag(trained_on="the data of last year")
    assert gate.unseen_by(holder, data, "val") == rest


def test_two_equal_challengers_at_once_leave_one_sound_champion(registry):
    promote(registry.name, registry.add(registry.poor))
    bundles = [registry.twin(registry.good) for _ in range(2)]
    versions = [registry.add(bundle) for bundle in bundles]
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(pass_gate, [registry.task] * 2, bundles, versions))
    winners = [version for version, it in zip(versions, verdicts, strict=True) if it.promoted]
    assert champion(registry) == winners
    assert rollback(registry.name).version == 1
