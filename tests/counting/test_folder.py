import os

import pytest

from wildtally.counting.folder import COUNTS, GEOPACKAGE, SUMMARY, results_folder
from wildtally.errors import WildtallyError
from wildtally.storage.files import write_json


def write_count(out):
    with results_folder(out) as draft:
        for name in (COUNTS, GEOPACKAGE):
            (draft / name).write_text("counted")
        write_json(draft / SUMMARY, {"format": 1, "complete": True})


@pytest.mark.parametrize("text", ['{"flight": 7}', "7", "not JSON"])
@pytest.mark.parametrize("names", [[SUMMARY], [SUMMARY, COUNTS]])
def test_another_programs_summary_does_not_make_a_folder_ours(tmp_path, names, text):
    for name in names:
        (tmp_path / name).write_text(text)
    with pytest.raises(WildtallyError, match="not from an earlier count"):
        write_count(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text] * len(names)


def test_detections_that_were_corrected_in_place_are_not_replaced(tmp_path):
    write_count(tmp_path)
    write_count(tmp_path)
    (tmp_path / GEOPACKAGE).write_text("corrected")
    os.utime(tmp_path / GEOPACKAGE, (0, 0))
    with pytest.raises(WildtallyError, match="may hold corrections"):
        write_count(tmp_path)
    assert (tmp_path / GEOPACKAGE).read_text() == "corrected"
