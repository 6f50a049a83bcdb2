import pytest
import shapely

from wildtally import score
from wildtally.datasets.dataset import SplitData
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.errors import WildtallyError

IMAGES = "image\na.png\nb.png\nc.png\nd.png"


def table(*pieces):
    """Each piece is an image, an observer, a span of columns or None, a split, and points' x."""
    rows = ["image,x,y,observer,checked_area,split"]
    for image, observer, span, split, *xs in pieces:
        area = shapely.box(span[0], 0, span[1], 30).wkt if span else ""
        rows += [f'{image},,,{observer},"{area}",{split}']
        rows += [f"{image},{x},5,{observer},," for x in xs]
    return "\n".join(rows)


ONE_SCENE = [
    ("a.png", "ana", (0, 10), "train", 2, 8),
    ("a.png", "ana", (12, 20), "val", 15),
    ("a.png", "ana", (30, 40), "test"),
]


def drawn(data):
    return {
        split: [(sample.window.col, sample.count) for sample in data.samples(split)]
        for split in ("train", "val", "test")
    }


def test_a_crop_labels_only_its_own_ground_and_a_checked_image_is_a_zero(survey):
    points = table(("a.png", "ana", (0, 10), "", 5, 25), ("b.png", "ana", None, ""))
    dataset = survey.dataset(IMAGES, points=points)
    assert survey.counts(dataset) == {"a.png": 1, "b.png": 0}
    assert shapely.from_wkt(dataset.images["area"][0]).bounds == (0, 0, 10, 30)
    assert dataset.images["area"][1] == ""


def test_the_crops_of_one_scene_keep_their_splits_from_run_to_run(survey, capsys):
    dataset = survey.dataset(IMAGES, points=table(*ONE_SCENE))
    data, ledger = split_dataset(dataset, Ledger())
    data.save(survey.folder / "saved")
    assert drawn(SplitData.load(survey.folder / "saved")) == drawn(data)
    assert drawn(data) == {"train": [(0, 2)], "val": [(12, 1)], "test": [(30, 0)]}
    assert data.table["group"].is_unique

    more = [("a.png", "ana", (22, 28), "train", 25), ("b.png", "ana", None, "test", 1, 9, 19)]
    later = split_dataset(survey.dataset(IMAGES, points=table(*ONE_SCENE, *more)), ledger)[0]
    assert sorted(drawn(later)["train"]) == [(0, 2), (22, 1)]
    assert drawn(later)["test"] == [(30, 0), (0, 3)]
    assert "change split" not in capsys.readouterr().err


def test_crops_stand_beside_a_scene_that_is_split_in_blocks(survey):
    survey.photos("large.png", size=(900, 900))
    whole = ("large.png", "ana", None, "", *range(5, 900, 20))
    images = f"{IMAGES}\nlarge.png"
    before, ledger = split_dataset(survey.dataset(images, points=table(whole)), Ledger())
    after = split_dataset(survey.dataset(images, points=table(whole, *ONE_SCENE)), ledger)[0]
    blocks, crops = after.table[:-3], after.table[-3:]
    assert blocks[["area", "split"]].equals(before.table[["area", "split"]])
    assert sorted(crops["split"]) == ["test", "train", "val"]


def test_a_group_that_is_named_later_never_straddles_splits(survey):
    pieces = zip("abcd", ["train", "test", "val", "test"], strict=True)
    points = table(*((f"{name}.png", "ana", (0, 20), split, 5) for name, split in pieces))
    dataset = survey.dataset("image,group\na.png,1\nb.png,1\nc.png,2\nd.png,3", points=points)
    splits = split_dataset(dataset, Ledger())[0].table["split"]
    assert splits.tolist() == ["train", "train", "val", "test"]


def test_observers_who_share_an_image_out_do_not_outvote_each_other(survey):
    parts = [("a.png", name, (10 * n, 10 * n + 10), "", 10 * n + 5) for n, name in enumerate("xyz")]
    assert survey.counts(survey.dataset(IMAGES, points=table(*parts))) == {"a.png": 3}


def test_observers_of_the_same_ground_vote(survey):
    marks = {"x": [5, 15], "y": [5], "z": [5]}
    parts = [("a.png", name, (0, 20), "", *xs) for name, xs in marks.items()]
    assert survey.counts(survey.dataset(IMAGES, points=table(*parts))) == {"a.png": 1}


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (table(ONE_SCENE[0], ("a.png", "ana", (5, 20), "test")), "one `split`"),
        (table(("a.png", "ana", (0, 9), "", 5), ("a.png", "ben", None, "", 5)), "each their own"),
        (table(("a.png", "ana", None, "holdout", 5)), "row 2: split 'holdout' should be"),
        (table(*ONE_SCENE).replace("0))", "0", 1), "row 2: checked_area"),
    ],
)
def test_ground_that_is_in_doubt_is_refused(survey, points, message):
    assert message in survey.validate(IMAGES, points=points).errors[0]


@pytest.mark.parametrize("radius", [None, "3 px"])
def test_a_whole_image_is_not_scored_against_the_labels_of_a_part(survey, radius):
    survey.write("truth.csv", table(*ONE_SCENE))
    survey.write("found.csv", "image,x,y\na.png,2,5")
    with pytest.raises(WildtallyError, match="only a part of its image"):
        score(survey.folder / "truth.csv", survey.folder / "found.csv", radius=radius)
