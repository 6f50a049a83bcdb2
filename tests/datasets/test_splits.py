import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.ground_truth import NO_CLICKS
from wildtally.datasets.splits import Ledger, hold_out_site, split_dataset
from wildtally.datasets.validation import link_groups
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.study.loading import build_study

PHOTO = ImageFacts(40, 30, ("grey",), "uint8", None)

# The counts of each group's images.
groups = st.lists(st.lists(st.integers(1, 300), min_size=1, max_size=6), min_size=3, max_size=40)
draws = st.sampled_from(["equal", "proportional"])


def photos(counts, *, first=0, **columns):
    names = [f"p{first + number}" for number in range(len(counts))]
    defaults = {"group": "", "split": "", "site": "", "verified": True, "hard": False}
    images = {"image": [f"/{name}.jpg" for name in names], "picture": names, "count": counts}
    return pd.DataFrame(images | defaults | columns).astype({"count": float})


def grouped(counts_by_group, *, first=0):
    names = [f"g{number}" for number, counts in enumerate(counts_by_group) for _ in counts]
    return photos([n for counts in counts_by_group for n in counts], first=first, group=names)


def dataset(images, *, seed=0, **split):
    study = build_study(
        {"name": "s", "task": "regression", "images": "", "seed": seed, "split": split}
    )
    images = link_groups(images.reset_index(drop=True), dict.fromkeys(images["image"], PHOTO))
    return Dataset(study, images, NO_CLICKS, NO_CLICKS, ("grey",), ("object",), ())


def split(images, ledger=None, **settings):
    data, ledger = split_dataset(dataset(images, **settings), ledger or Ledger())
    return data.table.set_index("picture"), Ledger.model_validate_json(ledger.model_dump_json())


def test_the_papers_draw_takes_as_many_from_each_bin_and_then_a_fifth():
    counts = np.repeat([5, 15, 25, 39], [400, 100, 30, 20])
    table, _ = split(photos(counts), bins=4, test_per_bin=10)
    sizes = pd.crosstab(table["count"], table["split"])
    assert sizes["test"].tolist() == [10, 10, 10, 10]
    assert sizes["val"].tolist() == [78, 18, 4, 2]


def test_a_thin_bin_keeps_most_of_its_images_for_training():
    table, _ = split(photos(np.repeat([5, 25, 39], [200, 3, 1])), bins=4)
    sizes = pd.crosstab(table["count"], table["split"])
    assert sizes["test"].tolist() == [30, 1, 0]
    assert sizes["train"].min() >= 1


def test_weights_take_the_test_set_back_to_the_archive():
    table, _ = split(photos(np.repeat([1, 15, 25, 39], [400, 100, 30, 20])), bins=4)
    test = table[table["split"] == "test"]
    assert test["count"].mean() > 1.5 * table["count"].mean()
    assert np.average(test["count"], weights=test["weight"]) == pytest.approx(table["count"].mean())


def test_a_sparse_survey_has_animals_in_every_split():
    table, _ = split(photos(np.repeat([0, 1], [300, 8])), test="proportional", bins=1)
    assert table.groupby("split")["count"].sum().min() >= 1


@given(groups, draws, st.integers(0, 99))
def test_every_split_is_filled_and_no_group_straddles_whatever_the_order(counts, draw, seed):
    images = grouped(counts)
    table, _ = split(images, test=draw, seed=seed)
    assert len(table) == len(images)
    assert set(table["split"]) == {"train", "val", "test"}
    assert table.groupby("group")["split"].nunique().max() == 1
    if draw == "equal":
        assert table["weight"][table["split"] == "test"].sum() == pytest.approx(len(table))
    assert (
        split(images[::-1], test=draw, seed=seed)[0]["split"].to_dict() == table["split"].to_dict()
    )


def test_the_seed_changes_the_draw():
    one, other = (split(photos(range(1, 60)), seed=seed)[0]["split"] for seed in (0, 1))
    assert (one != other).any()


@given(groups, groups, draws, draws)
def test_an_assignment_is_permanent_as_data_and_settings_change(old, new, draw, later_draw):
    before, ledger = split(grouped(old), test=draw)
    images = pd.concat([grouped(old), grouped(new, first=1000)])
    after, ledger = split(images, ledger, test=later_draw, seed=1, bins=3)
    assert after["split"][before.index].tolist() == before["split"].tolist()
    assert after.groupby("group")["split"].nunique().max() == 1
    assert split(images, ledger, seed=2)[0]["split"].tolist() == after["split"].tolist()


@pytest.mark.parametrize(
    "changed", [["image", "group"], ["picture", "group"], ["image", "picture"]]
)
def test_a_split_outlives_a_move_a_new_export_or_new_photos_of_its_group(changed):
    images = grouped([[n, n] for n in range(1, 30)])
    before, ledger = split(images)
    images[changed] += "-new"
    assert split(images, ledger, seed=1)[0]["split"].tolist() == before["split"].tolist()


def test_what_was_trained_on_is_not_held_out_when_groups_merge():
    before, ledger = split(photos(range(1, 40)))
    pair = before.reset_index().groupby("split")["picture"].first()[["train", "test"]]
    images = photos(range(1, 40))
    images.loc[images["picture"].isin(pair), "group"] = "one pass"
    assert split(images, ledger)[0]["split"][pair].tolist() == ["train", "train"]


def test_a_given_split_is_kept_and_spreads_over_its_group():
    images = grouped([[n, n] for n in range(1, 30)])
    images.loc[[0, 2, 4], "split"] = ["test", "val", "train"]
    table, _ = split(images)
    assert table["split"][:6].tolist() == ["test", "test", "val", "val", "train", "train"]
    assert (table["split"] == "test").sum() == 2
    assert (table["weight"] == 1).all()


@pytest.mark.parametrize(("given_split", "absent"), [("test", "val"), ("val", "test")])
def test_a_split_that_the_column_lacks_comes_from_training_for_good(given_split, absent):
    images = photos([3] * 60, split=["train"] * 50 + [given_split] * 10)
    before, ledger = split(images)
    assert (before["split"] == given_split).tolist() == (images["split"] == given_split).tolist()
    assert (before["split"] == absent).sum() in (9, 10)
    after, _ = split(pd.concat([images, photos([3] * 9, first=100)]), ledger)
    assert after["split"][before.index].tolist() == before["split"].tolist()


def test_too_few_groups_are_refused():
    with pytest.raises(WildtallyError, match="the study has 2"):
        split(grouped([[1] * 50, [2] * 50]))


def test_a_held_out_site_shares_no_group_with_training():
    images = grouped([[n, n] for n in range(1, 20)])
    images["site"] = ["north"] * 5 + ["south"] * 33
    table = hold_out_site(dataset(images.assign(split="train")), "north").table
    assert table["picture"][table["split"] == "test"].tolist() == [f"p{n}" for n in range(5)]
    assert set(table["split"][5:]) == {"train", "val"}
    assert "p5" not in table["picture"].tolist()
