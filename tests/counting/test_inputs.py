import pytest

from wildtally.counting.count import gather_images
from wildtally.errors import WildtallyError


def test_files_globs_and_tables_keep_their_order_and_their_own_places(tmp_path):
    for name in ("c.jpg", "bay-1.jpg", "t.jpg", "a.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "more.csv").write_text("image,site\nt.jpg,cape\n")
    given = ["c.jpg", "{site}-1.jpg", "more.csv", "a.jpg", "c.jpg"]
    images = gather_images([tmp_path / name for name in given]).images
    names = ["c.jpg", "bay-1.jpg", "t.jpg", "a.jpg"]
    assert images["image"].tolist() == [str(tmp_path / name) for name in names]
    assert images["site"].tolist() == ["", "bay", "cape", ""]


def test_one_missing_file_among_many_is_named(tmp_path):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(WildtallyError, match=r"no images in .*b\.jpg"):
        gather_images([tmp_path / "a.jpg", tmp_path / "b.jpg"])


def test_a_link_to_an_image_that_is_counted_is_passed_over(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "best.jpg").symlink_to("a.jpg")
    images, passed_over = gather_images([tmp_path, tmp_path / "a.jpg"])
    assert images["image"].tolist() == [str(tmp_path / "a.jpg")]
    assert [one["path"] for one in passed_over] == [str(tmp_path / "best.jpg")]
