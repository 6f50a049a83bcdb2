"""What is theirs stays theirs, on a disk and in S3."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.faults import cut_short
from wildtally.errors import WildtallyError
from wildtally.progress import listening
from wildtally.storage.files import write_text
from wildtally.storage.leases import folder_lease
from wildtally.storage.ownership import MANIFEST, Output, publishing, record
from wildtally.storage.paths import files_at, path_in

MAP = Output("map", ["index", "table", "tiles"], last=("index",), unfinished="under way")
FIRST = {"index": "1", "table": "1", "tiles/a": "1", "tiles/deep/b": "1"}


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return (tmp_path if request.param == "disk" else request.getfixturevalue("s3")) / "out"


def put(folder, files):
    for name, text in files.items():
        write_text(folder / name, text)


def write(folder, files, output=MAP):
    with publishing(folder, output) as draft:
        put(draft, files)


def held(folder):
    files = {str(path_in(folder, file)): file for file in files_at(folder)}
    return {name: file.read_bytes().decode() for name, file in files.items() if name[0] != "."}


def test_our_files_are_replaced_or_removed_and_others_stay(out):
    write(out, FIRST)
    put(out, theirs := {"notes": "mine", "tiles/a.aux.xml": "mine"})
    for _ in range(2):
        write(out, second := {"index": "2"})
        assert held(out) == second | theirs


@pytest.mark.parametrize("name", FIRST)
def test_an_edit_of_the_same_size_stops_everything(out, name):
    write(out, FIRST)
    put(out, {name: "x"})
    with pytest.raises(WildtallyError, match=f"{name} has changed.*move or delete"):
        write(out, {"index": "2"})
    assert held(out) == FIRST | {name: "x"}
    (out / name).unlink()
    write(out, {"index": "2"})
    assert held(out) == {"index": "2"}


@pytest.mark.parametrize("name", ["table", "tiles/z"])
def test_a_strangers_folder_is_refused_and_left_as_it_was(out, name):
    put(out, {name: "mine"})
    with pytest.raises(WildtallyError, match="not from an earlier map"):
        write(out, FIRST)
    assert files_at(out) == [out / name]


def test_one_output_does_not_replace_anothers_file(out):
    write(out, FIRST)
    with pytest.raises(WildtallyError, match="not from an earlier chart"):
        write(out, {"table": "2"}, Output("chart", ["table"], recognise=lambda _: ["*"]))


@pytest.mark.parametrize("name", ["table", "tiles/new"])
def test_what_is_saved_during_the_work_is_kept(out, name):
    write(out, FIRST)
    with pytest.raises(WildtallyError, match=name), publishing(out, MAP) as draft:  # noqa: PT012
        put(draft, {"index": "2", name: "2"})
        put(out, {name: "mine"})
    assert held(out) == FIRST | {name: "mine"}


def test_times_play_no_part(tmp_path):
    write(tmp_path / "first", FIRST)
    put(edited := shutil.copytree(tmp_path / "first", tmp_path / "edited"), {"table": "x"})
    os.utime(edited / "table", (0, 0))
    os.utime(tmp_path / "first/table", (2**32, 2**32))
    write(tmp_path / "first", FIRST)
    with pytest.raises(WildtallyError, match="has changed"):
        write(edited, FIRST)


@pytest.mark.parametrize("manifest", [{}, {MANIFEST: "{damaged"}])
def test_what_an_earlier_release_wrote_is_copied_before_it_is_replaced(out, manifest):
    put(out, FIRST | {"tiles/notes": "mine"} | manifest)
    earlier = replace(MAP, recognise=lambda _: ["index", "table", "tiles/a", "tiles/*/b"])
    for text in "23":
        write(out, {"index": text}, earlier)
    assert held(out) == {"index": "3", "tiles/notes": "mine"}
    assert list(map(held, out.glob(".earlier-*"))) == [FIRST]


def test_a_file_that_is_dropped_goes_only_if_it_is_unchanged(out):
    put(out, FIRST)
    record(out, MAP, added=["table", "tiles/a"], dropped=[])
    put(out, {"table": "x"})
    record(out, MAP, added=[], dropped=["table", "tiles/a", "index", "gone"])
    assert held(out) == {"index": "1", "table": "x", "tiles/deep/b": "1"}


def test_an_upload_that_is_cut_short_says_so_and_is_replaced(s3, s3_proxy):
    write(s3, FIRST)
    second = dict.fromkeys(FIRST, "2")
    with cut_short(s3_proxy, "PUT", "table"):
        write(s3, second)
    assert held(s3)["index"] == "under way"
    s3_proxy.requests.clear()
    write(s3, second)
    assert not [path for method, path in s3_proxy.requests if method == "GET" and "/tiles/" in path]
    assert held(s3) == second


def test_two_writers_take_turns_from_any_workspace_and_by_any_path(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(out := tmp_path / "out")
    waiting = threading.Event()
    with ThreadPoolExecutor(1) as pool, listening(lambda _: waiting.set()):
        with publishing(out, MAP) as draft:
            monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "another"))
            second = pool.submit(write, tmp_path / "link", {"index": "2"})
            assert waiting.wait(60)
            put(draft, FIRST)
        second.result()
    assert held(out) == {"index": "2"}


def test_many_holders_of_a_folders_lease_take_turns_and_leave_nothing(tmp_path):
    (tally := tmp_path / "tally").write_text("0")

    def add_one(_):
        with folder_lease(tmp_path / "out"):
            tally.write_text(str(int(tally.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(200)))
    assert tally.read_text() == "200"
    assert not list((tmp_path / "out").glob("*"))


@given(st.lists(st.tuples(st.booleans(), st.sets(st.sampled_from(list(FIRST)))), max_size=6))
def test_nothing_that_a_person_saved_is_ever_lost(tmp_path_factory, turns):
    out, saved = tmp_path_factory.mktemp("out"), {}
    for number, (is_person, names) in enumerate(turns):
        files = dict.fromkeys(names, str(number))
        if is_person:
            put(out, files)
            saved |= files
        else:
            try:
                write(out, files | {"index": str(number)})
            except WildtallyError:
                assert saved
        assert saved.items() <= held(out).items()
