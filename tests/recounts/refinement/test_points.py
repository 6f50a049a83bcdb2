"""For a detector, a recount is points."""

import pytest

from wildtally.datasets.ground_truth import consensus
from wildtally.errors import WildtallyError
from wildtally.labels.consensus import RECOUNTER, can_decide


@pytest.fixture
def sheet(archive):
    """Two observers marked the first 40 photos, half of them unverified. The rest have a count."""
    archive.verify(range(0, 40, 2))
    rows = [f"p{n:02}.png,{5 + n % 9},9,{who}\n" for n in range(40) for who in ("ana", "ben")]
    (archive.folder / "points.csv").write_text("image,x,y,observer\n" + "".join(rows))
    archive.table["count"] = archive.table["count"].mask(archive.table.index < 40)
    archive.save("detection\nlabels: points.csv\nmatch_radius: 2 px")
    archive.train()
    archive.advance()
    return archive.recounts / "01-hardest", list(archive.sheet("01-hardest")["image"])


def test_points_replace_the_earlier_ones_under_every_rule(archive, sheet):
    folder, (first, second, third, *_) = sheet
    (folder / "pictures" / "mine.csv").write_text(f"image,x,y,class\n{first},3,4,a\n{first},20,8,a")
    (folder / "recount.csv").write_text(f"image,count\n{second},0\n{third},5\n")
    # A count above zero does not say where the animals are.
    assert archive.advance().blank_rows == {folder: 4}

    for rule in ("majority", "at_least_2", "ana"):
        dataset = archive.dataset(f"ground_truth={rule}")
        images = dataset.images.set_index("image")
        assert images["count"][[str(archive.folder / n) for n in (first, second)]].tolist() == [
            2,
            0,
        ]
        assert dataset.classes == ("object",)
        assert can_decide(rule, [RECOUNTER])
        observers = images["observers"].to_dict()
        again = consensus(dataset.study, rule, dataset.clicks, observers, images["resolution_m"])
        for truth in (dataset.truth, again):
            points = truth[truth["image"] == str(archive.folder / first)]
            assert points[["x", "y"]].to_numpy().tolist() == [[3, 4], [20, 8]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "image,x,y\n{},3,4", "b.csv": "image,x,y\n{},3,4"}, "count twice"),
        ({"a.csv": "image,x,y\n{},3,4", "recount.csv": "image,count\n{},2"}, "2 and 1 points"),
        ({"a.csv": "image,x,y,class\n{0},3,4,seal\n{0},9,9,rock"}, "has one class"),
    ],
)
def test_points_that_would_give_a_wrong_count_are_refused(archive, sheet, files, message):
    folder, names = sheet
    for name, text in files.items():
        (folder / name).write_text(text.format(names[0]))
    with pytest.raises(WildtallyError, match=message):
        archive.advance()
