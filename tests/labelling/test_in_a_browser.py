import pandas as pd

from tests.labelling.surveys import markers_on, write_photos
from tests.review.browsing import Person, browser, serving  # noqa: F401
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.imagery.image import ImageFiles
from wildtally.study.loading import load_study


def test_a_folder_is_labelled_from_nothing_through_a_killed_server(browser, tmp_path):  # noqa: F811
    write_photos(tmp_path, 24, markers=lambda number: 5)
    study, table = tmp_path / "study.yaml", tmp_path / "study-labels/points.csv"
    study.write_text("name: a\ntask: regression\nimages: photos\nmodel: {pretrained: false}\n")

    def markers():
        return markers_on(ImageFiles(str(tmp_path / person.image))).tolist()

    def mark(places):
        for place in places:
            person.click(*place)
        person.sees_counts(5)
        person.turn()

    with serving("label", study, "--observer", "Åsa") as server:
        person = Person(browser, server.link)
        person.sees("Click both ends")
        x, y = markers()[0]
        person.click(x - 4, y)
        person.click(x + 4, y)
        person.sees_counts(2)
        person.turn()
        person.sees("4 px")
        person.page.get_by_text("Start labelling").click()
        person.sees("1 of 11")
        person.settle()
        mark(markers())
        person.sees("1 image, 5 animals")
        person.click(*markers()[0])
        person.sees_counts(1)
        interrupted = person.image

    with serving("label", study, "--observer", "Åsa") as server:
        person.go_to(server.link)
        assert person.image == interrupted
        person.sees_counts(1)
        mark(markers()[1:])
        for _ in range(3):
            mark(markers())
        person.sees("come with no proposals")
        person.settle()
        for _ in range(6):
            person.sees_counts(0)
            mark(markers())
        person.sees("F1 of the quick model")
        person.sees("12 of ")
        person.sees_counts(5)
        person.settle()
        corrected = person.image
        person.click(*markers()[0])
        person.sees_counts(4)
        person.turn()
        person.sees_counts(5)
        unchecked = person.image
        person.sees("12 images, 59 animals")
        while len(pd.read_csv(table)) < 12 + 59:
            person.page.wait_for_timeout(100)
        assert not person.errors

    data = split_dataset(validate_study(load_study(study)).dataset, Ledger())[0]
    counts = data.table.set_index("image")["count"]
    assert data.table["split"].value_counts().to_dict() == {"train": 6, "val": 3, "test": 3}
    assert counts[str(tmp_path / corrected)] == 4
    assert str(tmp_path / unchecked) not in counts
    assert set(data.dataset.clicks["observer"]) == {"Åsa"}
