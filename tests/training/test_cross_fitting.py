"""Scarce validation data: every group takes a turn at being held out."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.datasets.folds import FOLDS, plan_folds
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.progress import listening
from wildtally.study.loading import load_study
from wildtally.tasks import held_out
from wildtally.tasks.detection.task import Detection
from wildtally.tasks.registry import task_for
from wildtally.tasks.regression.task import Regression, count_factor
from wildtally.training import folds as fold_fits
from wildtally.training.parents import can_be_judged, starting_from
from wildtally.training.train import read_history, train_bundle

POINTS = ["task=detection", "labels=points.csv", "match_radius=5 px", "training.crop_px=64"]


def few(data, images=24):
    table = data.table.assign(group=data.table["key"])
    return replace(data, table=table.groupby("split").head(images // 3))


@pytest.fixture(scope="module")
def seals(tiny_data):
    return tiny_data("seals")


@pytest.fixture
def briefly(monkeypatch):
    """The default length is one epoch of a few steps, which stating it would not test."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for kind in (Regression, Detection):

        def setup(task, like=None, whole=kind.setup):
            made = whole(task, like)
            if hasattr(made.training, "in_an_epoch"):
                made.training = replace(made.training, in_an_epoch=64)
            return replace(made, epochs=1)

        monkeypatch.setattr(kind, "setup", setup)


@given(st.data())
def test_each_fair_group_is_held_out_once_and_no_test_sample_is_in_any_fold(seals, draws):
    size = len(seals.table)
    column = lambda values: draws.draw(st.lists(values, min_size=size, max_size=size))  # noqa: E731
    table = seals.table.assign(count=column(st.integers(0, 3)))
    table["group"] = table["split"] + pd.Series(column(st.integers(0, 9))).astype(str)
    table["hard"] = table["group"] == "train0"
    if not (folds := plan_folds(replace(seals, table=table.assign(seen=table["group"] == "val0")))):
        return
    pool = table[table["split"] != "test"]
    assert sorted(group for fold in folds.held_out for group in fold) == sorted(
        set(pool["group"]) - {"train0", "val0"}
    )
    assert folds.learning().table["key"].tolist() == pool["key"].tolist()
    for fold, groups in enumerate(folds.held_out):
        learnt = folds.learning(fold).table
        assert set(learnt["key"]) == set(pool["key"][~pool["group"].isin(groups)])
        assert learnt["count"].any()


def test_only_scarce_validation_data_and_an_unstated_length_bring_folds(seals, tiny_data):
    def with_counts(counts):
        table = seals.table.assign(group=seals.table["key"])
        is_val = table["split"] == "val"
        table.loc[is_val, "count"] = np.resize(counts, is_val.sum())
        return replace(seals, table=table)

    assert plan_folds(with_counts([50])) is None
    assert plan_folds(with_counts([2]))
    assert plan_folds(with_counts([900, 0, 0, 0, 0, 0]))
    assert plan_folds(few(tiny_data("seals", "training.epochs=3"))) is None
    assert plan_folds(few(tiny_data("seals", "recipe=paper"))) is None


@pytest.mark.parametrize("overrides", [[], POINTS], ids=["counts", "points"])
def test_the_model_learns_from_all_and_is_judged_by_its_folds(tiny_data, briefly, overrides):
    data = few(tiny_data("seals", *overrides))
    bundle, task = train_bundle(data, on_epoch=lambda _: None), task_for(data)
    pool = [*data.samples("train"), *data.samples("val")]
    assert set(bundle.provenance().samples) == {sample.key for sample in pool}
    assert read_history(bundle)["val_error"].isna().all()

    assert held_out.validation_samples(task, bundle, [data.dataset.digest]) == pool
    kept = held_out.held_out_outcomes(task, bundle, pool)
    folds, expected = plan_folds(data), []
    for fold, groups in enumerate(folds.held_out):
        model = fold_fits._FoldFits(None, bundle.provenance().fit_digest).model(fold)
        own = [sample for sample in pool if sample.group in groups]
        expected.append(task.outcomes(Bundle(model, bundle.card), own))
    expected = pd.concat(expected).set_index("image").loc[kept["image"]].reset_index()
    pd.testing.assert_frame_equal(kept, expected, check_dtype=False)
    if not overrides:
        raw = kept["predicted"] / bundle.card.count_factor
        assert bundle.card.count_factor == pytest.approx(
            count_factor(kept["truth"], raw, kept["group"]), rel=1e-4
        )

    relabelled = replace(pool[0], count=pool[0].count + 1)
    assert held_out.fair_to(task, bundle, [relabelled], [data.dataset.digest]) == []


def test_a_rerun_keeps_finished_fits_and_only_new_images_can_judge_a_child(seals, briefly):
    data, said = few(seals), []

    def stop_in_the_last_fold(event):
        if event.text.startswith(f"Fold {FOLDS} of {FOLDS}: Epoch"):
            raise InterruptedError

    with pytest.raises(InterruptedError), listening(stop_in_the_last_fold):
        train_bundle(data, on_epoch=lambda _: None)
    with listening(lambda event: said.append(event.text)):
        bundle = train_bundle(data, on_epoch=lambda _: None)
    assert not [text for text in said if "Epoch" in text]
    images = data.dataset.images
    same_images = replace(data.dataset, images=images[images["image"].isin(data.table["image"])])
    assert not can_be_judged(starting_from(same_images, bundle), Ledger())
    assert can_be_judged(starting_from(data.dataset, bundle), Ledger())


def test_folds_fitted_side_by_side_are_the_same(seals, briefly, monkeypatch, tmp_path):
    def wait_for_the_other_process(_):
        for _ in range(3000):
            if len(list(tmp_path.glob("2/cache/folds/[!.]*"))) == 2:
                break
            time.sleep(0.1)

    def train(threads, on_epoch):
        monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / threads))
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        with listening((events := []).append):
            bundle = train_bundle(few(seals), on_epoch=on_epoch)
        fitted_here = {it.text[:6] for it in events if it.text.startswith("Fold")}
        return np.array(list(bundle.provenance().held_out.values())), fitted_here

    alone, _ = train("1", lambda _: None)
    shared, fitted_here = train("2", wait_for_the_other_process)
    assert fitted_here == {"Fold 2"}
    assert shared == pytest.approx(alone, rel=0.02, abs=0.02)


def test_a_kept_parent_has_its_limits_measured_on_folds_that_do_not_calibrate_it(
    tiny_model, tmp_path, briefly, monkeypatch
):
    def measure_limits(task, bundle):
        sizes.extend(len(task.data.samples(split)) for split in ("train", "val"))
        return bundle.card

    sizes, (_, parent) = [], tiny_model("seals")
    study = make_seal_survey(tmp_path, n_photos=24, size_px=64, seed=7)
    dataset = validate_study(load_study(study)).dataset
    data, _ = split_dataset(starting_from(dataset, parent), Ledger())
    monkeypatch.setattr("wildtally.training.train.keep_better_parent", lambda _, tuned: tuned)
    monkeypatch.setattr("wildtally.tasks.limits.measure_limits", measure_limits)
    assert train_bundle(data, on_epoch=lambda _: None).provenance().is_its_parent
    assert 0 < sizes[0] < sizes[1]
