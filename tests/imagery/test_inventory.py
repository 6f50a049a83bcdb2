"""Folders as people keep them."""

import errno
import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.imagery.inventory import take_inventory
from wildtally.storage.files import write_json
from wildtally.storage.listing import expand

JPEG, TIFF = b"\xff\xd8\xff\xe0" + bytes(20), b"II*\0" + bytes(20)


def put(folder, *names, content=b"x"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def fates(folder, *sources):
    found = take_inventory([f"{folder}/{source}" for source in sources or [""]]).entries
    return {
        str(one.path.relative_to(folder)): "passed over"
        if one.passed_over
        else "failed"
        if one.problem
        else "image"
        for one in found
    }


@pytest.mark.parametrize(
    ("name", "fate"),
    [
        *((name, "image") for name in ["b.JFIF", "b.mpo", "b.ntf", "b.avif", "old/a.png"]),
        *((name, "failed") for name in ["b.HEIC", "b.CR3", "b.ecw", "101MEDIA/a.dng"]),
        *((name, "failed") for name in ["b.jpg.part", ".b.jpg.Xa3kQ1", ".b.jpg.icloud"]),
        *((name, "passed over") for name in ["A.DNG", "RAW/a.nef", "a.jpg.part", ".a.jpg.icloud"]),
        *((name, "passed over") for name in ["._b.jpg", "Thumbs.db", "b.MP4", "a.jgw", "README"]),
    ],
)
def test_a_file_fails_only_if_it_may_show_what_no_image_does(tmp_path, name, fate):
    put(tmp_path, "a.jpg", name)
    assert fates(tmp_path) == {"a.jpg": "image", name: fate}


def test_a_file_whose_name_says_nothing_is_known_by_its_first_bytes(tmp_path):
    put(tmp_path, "DSC0001", "b.jpg_original", "clip.THM", content=JPEG)
    put(tmp_path, "FILE0001.CHK", "c.tif", "c.tif.bak", "c.tif.ovr", content=TIFF)
    assert fates(tmp_path) == {
        **dict.fromkeys(["DSC0001", "b.jpg_original", "c.tif"], "image"),
        **dict.fromkeys(["clip.THM", "c.tif.bak", "c.tif.ovr"], "passed over"),
        "FILE0001.CHK": "failed",
    }


@pytest.mark.parametrize(
    "name",
    ["@eaDir", ".@__thumb", "Thumbnails", "#recycle", "$RECYCLE.BIN", ".Trash-1000", "__MACOSX"],
)
def test_thumbnails_and_bins_are_passed_over_unless_they_are_asked_for(tmp_path, name):
    put(tmp_path, "a.jpg", f"{name}/b.jpg")
    for pattern in ("", "**/*.jpg"):
        assert fates(tmp_path, pattern) == {"a.jpg": "image", name: "passed over"}
    assert fates(tmp_path, name) == {f"{name}/b.jpg": "image"}


def test_what_a_shell_makes_of_a_star_is_like_the_folder(tmp_path):
    put(tmp_path, "a.jpg", "a.dng", "a.xmp", "b.heic", "@eaDir/a.jpg/small.jpg", "more/c.jpg")
    assert fates(tmp_path, *os.listdir(tmp_path)) == fates(tmp_path)  # noqa: PTH208


def test_a_glob_says_which_images_beside_its_own_it_does_not_match(tmp_path):
    put(tmp_path, "a.jpg", "b.jpeg", "c.png", "notes.txt", ".d.jpg.icloud")
    assert fates(tmp_path, "*.jpg", "*.png") == {
        "a.jpg": "image",
        "c.png": "image",
        "b.jpeg": "passed over",
        ".d.jpg.icloud": "failed",
    }


@pytest.mark.parametrize("pattern", ["", "**/*.jpg"])
def test_links_are_followed_once_and_fail_where_a_disk_is_missing(tmp_path, pattern):
    put(tmp_path, "survey/a/1.jpg", "disk/2.jpg", "other/3.jpg")
    (tmp_path / "mount-point").mkdir()
    links = {
        "again": "a",
        "up": "..",
        "disk": "../disk",
        "empty": "../mount-point",
        "gone": "../no",
    }
    for name, target in {**links, "4.jpg": "4.jpg"}.items():
        (tmp_path / "survey" / name).symlink_to(target)
    assert fates(tmp_path / "survey", pattern) == {
        **dict.fromkeys(["a/1.jpg", "disk/2.jpg"], "image"),
        **dict.fromkeys(["again", "up"], "passed over"),
        **dict.fromkeys(["empty", "gone", "4.jpg"], "failed"),
    }


@pytest.mark.parametrize("pattern", ["", "*/*.jpg"])
def test_a_folder_that_cannot_be_listed_fails(tmp_path, monkeypatch, pattern):
    def scandir(path, scandir=os.scandir):
        if Path(path).name in ("b", "lost+found"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    put(tmp_path, "a/1.jpg", "b/2.jpg", "lost+found/3.jpg")
    with monkeypatch.context() as patch:  # Permissions do not bind root.
        patch.setattr(os, "scandir", scandir)
        found = fates(tmp_path, pattern)
    assert found == {"a/1.jpg": "image", "b": "failed", "lost+found": "passed over"}


def test_an_archive_fails_if_it_holds_images_that_are_not_unpacked(tmp_path):
    put(tmp_path, "card/a.jpg", "damaged.zip")
    packed = {"same": ("a.jpg", "x"), "other": ("a.jpg", "yy"), "labels": ("a.xml", "z")}
    for name, member in packed.items():
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(*member)
    assert [name for name, fate in fates(tmp_path).items() if fate == "failed"] == ["other.zip"]


def test_names_like_ours_do_not_make_a_folder_ours(tmp_path):
    theirs = ["01-north/pictures/a.jpg", "review/b.jpg", "audit/cut-outs/c.jpg", "heat-maps/d.jpg"]
    put(tmp_path, *theirs, "heat-maps/e.heat.jpg")
    for name in ("01-north/plan.json", "audit/plan.json", "review/tasks.json", "summary.json"):
        write_json(tmp_path / name, {"format": 1, "complete": True, "pilot": "A"})
    images = [name for name, fate in fates(tmp_path).items() if fate == "image"]
    assert images == sorted([*theirs, "heat-maps/e.heat.jpg"])

    write_json(tmp_path / "summary.json", {"format": 1, "complete": True, "model_digest": "a"})
    assert [name for name, fate in fates(tmp_path).items() if fate == "image"] == sorted(theirs)


def test_a_source_with_no_image_is_refused(tmp_path):
    put(tmp_path, "a/1.jpg", "b/notes.txt")
    with pytest.raises(WildtallyError, match=r"no images in .*/b"):
        fates(tmp_path, "a", "b")


FOLDERS = st.lists(st.sampled_from(["a", "b c", "@eaDir", ".git", "raw"]), max_size=3)
FILES = st.sampled_from(["1.jpg", "2.JPG", "1.dng", "3.heic", "._1.jpg", "n.txt", "x", "4.tif"])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(FOLDERS, FILES), max_size=12))
def test_every_file_is_accounted_for_exactly_once(tmp_path_factory, tree):
    names = {"0.jpg", *("/".join([*folders, file]) for folders, file in tree)}
    put(folder := tmp_path_factory.mktemp("tree"), *names)
    listed = [one.path for one in take_inventory([str(folder)]).entries]
    for file in (folder / name for name in names):
        assert sum(path == file or path in file.parents for path in listed) == 1
    for pattern in (f"{folder}/**/*.jpg", f"{folder}/0*"):
        matched = {path for path, _ in expand(pattern) if "@eaDir" not in path.parts}
        assert {one.path for one in take_inventory([pattern]).imagery} == matched
