import os
import unicodedata
from pathlib import Path

import pytest

from wildtally.errors import WildtallyError
from wildtally.storage.cache import cached
from wildtally.storage.digests import DigestMemo
from wildtally.storage.files import read_bytes, whole, write_text
from wildtally.storage.listing import expand, resolve


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path_factory.mktemp("home")))


def interrupted(path):
    path.write_text("half")
    raise KeyboardInterrupt


@pytest.mark.parametrize("folder", ["survey [2024]", "what?", "{site}", "a*b (copy)"])
def test_a_glob_works_in_a_folder_with_special_characters(tmp_path, folder):
    for name in (
        "north/north_ana.csv",
        "north/north_ben.CSV",
        "north/south_cy.csv",
        "x/x_y.csv.bak",
    ):
        write_text(tmp_path / folder / name, "")
    write_text(tmp_path / "whatX/east/east_di.csv", "")
    found = expand(resolve("{site}/{site}_{observer}.csv", tmp_path / folder))
    assert [names for _, names in found] == [
        {"site": "north", "observer": "ana"},
        {"site": "north", "observer": "ben"},
    ]


def test_two_stars_match_any_depth_also_from_the_working_folder(tmp_path, monkeypatch):
    for name in ("a.jpg", "b/c/d.JPG", "b/._e.jpg"):
        write_text(tmp_path / name, "")
    monkeypatch.chdir(tmp_path)
    assert [path for path, _ in expand("**/*.jpg")] == [Path("a.jpg"), Path("b/c/d.JPG")]
    assert expand("missing/*.jpg") == expand("") == []


def test_an_accent_finds_its_file_however_it_is_composed(tmp_path):
    path = tmp_path / unicodedata.normalize("NFD", "île") / "été.jpg"
    write_text(path, "")
    for form in ("NFC", "NFD"):
        assert path.samefile(resolve(unicodedata.normalize(form, "île\\été.jpg"), tmp_path))


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    write_text(tmp_path / "a", "whole")
    with pytest.raises(KeyboardInterrupt), whole(tmp_path / "a") as draft:
        interrupted(draft)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**33)
    with pytest.raises(WildtallyError, match="limit of 256 MiB"):
        read_bytes(tmp_path / "huge.csv")


def test_finished_work_is_reused_and_interrupted_work_is_not():
    with pytest.raises(KeyboardInterrupt):
        cached("work", "1", lambda folder: interrupted(folder / "a"))
    for text in ("first", "second"):
        folder = cached("work", "1", lambda folder, text=text: write_text(folder / "a", text))
        assert (folder / "a").read_text() == "first"


def test_the_cache_drops_old_work_past_its_cap(monkeypatch):
    monkeypatch.setenv("WILDTALLY_CACHE_GB", "0")
    old, recent = (cached("work", name, lambda f: write_text(f / "a", "x")) for name in "12")
    os.utime(old, (0, 0))
    cached("work", "3", lambda folder: None)
    assert (old.exists(), recent.exists()) == (False, True)


def test_digests_need_no_workspace_and_what_needs_one_says_so(tmp_path, monkeypatch):
    write_text(tmp_path / "a", "one")
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "a/cannot-be-made"))
    with DigestMemo() as memo:
        assert memo.digest([str(tmp_path / "a")], lambda: "1") == "1"
    with pytest.raises(WildtallyError, match=r"cannot write to the workspace.*WILDTALLY_HOME"):
        cached("work", "1", print)


def test_a_digest_is_remembered_until_its_file_or_settings_change(tmp_path):
    def digest(answer, settings=None):
        with DigestMemo() as memo:
            return memo.digest([str(tmp_path / "a")], lambda: answer, settings=settings)

    write_text(tmp_path / "a", "one")
    assert [digest("1"), digest("2"), digest("3", ["nir"])] == ["1", "1", "3"]
    write_text(tmp_path / "a", "other")
    assert digest("4") == "4"
