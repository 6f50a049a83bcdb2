import shutil
from pathlib import Path

import pytest

import wildtally
from wildtally.surveys.seasons.counting_code import counting_digest


@pytest.mark.parametrize(
    ("file", "added", "recounts"),
    [
        ("inference/peaks.py", "x = 1", True),
        ("imagery/new.py", "x = 1", True),
        ("surveys/counts/overlaps.py", "x = 1", True),
        ("inference/peaks.py", '# Why.\n\n"""What."""', False),
        ("surveys/counts/report.py", "x = 1", False),
        ("surveys/seasons/series.py", "x = 1", False),
        ("surveys/audits/estimator.py", "x = 1", False),
        ("models/losses.py", "x = 1", False),
    ],
)
def test_only_code_that_can_change_a_count_has_the_archive_counted_again(
    tmp_path, file, added, recounts
):
    library = tmp_path / "wildtally"
    shutil.copytree(Path(wildtally.__file__).parent, library, ignore=lambda *_: ["__pycache__"])
    with (library / file).open("a") as source:
        source.write(f"{added}\n")
    assert (counting_digest(library) != counting_digest()) == recounts
