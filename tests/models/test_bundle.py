import shutil

import pytest

from tests.stored.projects import unpack
from wildtally.errors import WildtallyError
from wildtally.inference.drift import PROFILE
from wildtally.models.bundle import CARD, Bundle
from wildtally.models.checksums import CHECKSUMS
from wildtally.models.files import GRAPH, INT8_GRAPH, WEIGHTS


def test_a_folder_without_a_model_says_what_it_lacks(tmp_path):
    with pytest.raises(WildtallyError, match=f"has no {CARD}"):
        Bundle.load(tmp_path)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ('{"format": 99}', "upgrade wildtally"),
        ('{"format": 1}', "damaged"),
        ("[]", "damaged"),
        ('{"form', CARD),
    ],
)
def test_a_card_that_cannot_be_used_says_why(tmp_path, card, message):
    for name in (WEIGHTS, GRAPH):
        (tmp_path / name).touch()
    (tmp_path / CARD).write_text(card)
    with pytest.raises(WildtallyError, match=message):
        Bundle.load(tmp_path)


@pytest.fixture(scope="module")
def old_detector(tmp_path_factory):
    """From before checksums, with an int8 graph."""
    unpack("194294c", project := tmp_path_factory.mktemp("project"))
    return project / "albatrosses/run/model"


@pytest.fixture
def folder(old_detector, tmp_path):
    return shutil.copytree(old_detector, tmp_path / "model")


def with_checksums(folder):
    bundle = Bundle.load(folder)
    bundle.describe(bundle.provenance())
    return bundle


def flip_a_bit(file, share=0.5):
    content = bytearray(file.read_bytes())
    content[int(len(content) * share)] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("name", [CARD, WEIGHTS, GRAPH, INT8_GRAPH, PROFILE, "provenance.json"])
def test_a_file_that_has_changed_or_gone_is_named(folder, name):
    with_checksums(folder)
    flip_a_bit(folder / name)
    for spoil in (lambda: None, (folder / name).unlink):
        spoil()
        with pytest.raises(WildtallyError, match=name):
            Bundle.load(folder)


def test_checksums_leave_the_digest_as_it_was_and_the_history_free(folder):
    digest = with_checksums(folder).digest()
    (folder / "history.csv").write_text("saved by a spreadsheet")
    assert Bundle.load(folder).digest() == digest
    (folder / CHECKSUMS).unlink()
    assert Bundle.load(folder).digest() == digest


@pytest.mark.parametrize("name", [WEIGHTS, GRAPH, INT8_GRAPH])
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_bundle_with_no_checksums_is_checked_against_itself(folder, name, share):
    Bundle.load(folder)
    content = bytearray((folder / name).read_bytes())
    start = int(len(content) * share)
    content[start : start + 64] = bytes(64)
    (folder / name).write_bytes(content)
    with pytest.raises(WildtallyError, match=f"damaged.*{name}"):
        Bundle.load(folder)


@pytest.mark.parametrize("text", ["", "[]", '{"fit_digest": 1}', '{"fit'])
def test_damaged_provenance_is_explained(folder, text):
    (folder / "provenance.json").write_text(text)
    with pytest.raises(WildtallyError, match=r"provenance\.json is damaged"):
        Bundle.load(folder).provenance()
