from pathlib import Path

from wildtally.counting.count import gather_images
from wildtally.counting.duplicates import find_copies
from wildtally.labels.placement import ImageNames
from wildtally.storage.copies import Copies, original
from wildtally.storage.paths import S3Path

STORE = S3Path("store")


def test_a_photo_that_was_uploaded_is_still_known_for_its_copys_twin(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).write_bytes(b"one photo")
    [root] = Copies(STORE, [[tmp_path / "a.jpg"]]).roots
    assert original(str(root / tmp_path / "a.jpg")) == str(tmp_path / "a.jpg")
    assert find_copies(gather_images([tmp_path]).images).to_dict() == {1: str(tmp_path / "a.jpg")}


def test_namesakes_in_another_programs_uploads_keep_their_own_labels():
    photos = [f"s3://portal/uploads/{digit * 32}/IMG_0001.jpg" for digit in "01"]
    assert ImageNames(photos).find(photos, Path("/labels/points.csv")) == [0, 1]
