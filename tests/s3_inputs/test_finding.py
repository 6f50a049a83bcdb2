import threading
import unicodedata
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.s3_inputs.conftest import asked, listed
from wildtally.datasets.catalog import list_images
from wildtally.errors import WildtallyError
from wildtally.imagery.inventory import take_inventory
from wildtally.storage import digests, listing, prefetch
from wildtally.storage.files import write_text
from wildtally.storage.listing import expand, resolve
from wildtally.storage.paths import as_path, path_in
from wildtally.storage.transfers import for_each
from wildtally.study.loading import load_study

NAMES = [
    *("a.jpg", "a/1.JPG", "a/1.csv", "a/._1.JPG", "a/deep/er/2.jpg", "a-b/3.tif", ".cache/4.jpg"),
    *("île #1?/été + 100%.jpg", "{b}/[1] x%20y.png", "a/a_ana.csv", "a/b_ana.csv"),
    *("a/1.dng", "a/5.heic", "a/@eaDir/1.JPG/small.jpg", "a/README", "a/card.zip", "a/6.jpg.part"),
]
PATTERNS = [
    *("", "a", "a.jpg", "*.jpg", "*/*", "**/*.jpg", "a/**/*.jpg", "a/**", "{site}/{image}.jpg"),
    *(
        "{site}/{site}_{observer}.csv",
        "a*/?.*",
        "île #1?/*.jpg",
        "{b}/[1]*",
        "none/*",
        "*/deep/*/*",
    ),
]


def accounted_for(pattern):
    with suppress(WildtallyError):
        found = take_inventory([pattern]).entries
        return [(one.path, (one.names, one.problem, one.passed_over)) for one in found]
    return []


def test_folders_and_globs_give_what_they_give_on_a_disk(s3, tmp_path, mirror):
    for name in NAMES:
        write_text(tmp_path / name, "x")
    mirror()
    for pattern in PATTERNS:
        for search in (expand, accounted_for):
            here, there = (
                [(path_in(root, file), names) for file, names in search(f"{root}/{pattern}")]
                for root in (tmp_path, s3)
            )
            assert here == there, pattern


def test_a_glob_lists_only_under_its_fixed_beginning(s3, s3_proxy):
    for name in ["2024/north/a.jpg", "2024/north/raw/b.jpg", "2025/north/c.jpg"]:
        (s3 / name).write_bytes(b"x")
    assert expand(f"{s3}/2024/{{site}}/*.jpg") == [(s3 / "2024/north/a.jpg", {"site": "north"})]
    prefixes = [parse_qs(urlsplit(path).query)["prefix"][0] for path in listed(s3_proxy)]
    assert all(prefix.startswith(f"{s3.key}/2024/") and "raw" not in prefix for prefix in prefixes)


def test_paths_are_relative_to_the_file_that_names_them(s3, tmp_path):
    text = "name: a\ntask: regression\nimages: ..\\photos\nlabels: [/data/a.csv, s3://b/c d.csv]"
    write_text(s3 / "studies/study.yaml", text)
    study = load_study(f"{s3}/studies/")
    assert study.images == f"{s3}/photos"
    assert [source.path for source in study.labels] == ["/data/a.csv", "s3://b/c d.csv"]
    assert resolve(f"{s3}/x/../a.jpg", tmp_path) == f"{s3}/a.jpg"
    with pytest.raises(WildtallyError, match=f"no study file at {s3}"):
        load_study(s3)
    with pytest.raises(WildtallyError, match="neither a local path nor s3") as refusal:
        resolve("https://example.org/a.jpg?signature=secret", s3)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_is_found_however_it_is_spelt(s3, stored, typed):
    (file := s3 / unicodedata.normalize(stored, "île/été.jpg")).write_bytes(b"x")
    assert as_path(resolve(unicodedata.normalize(typed, "île/été.jpg"), s3)) == file


def test_a_folder_of_several_pages_costs_a_few_listings(s3, request):
    files = [s3 / f"photos/{number:04}.jpg" for number in range(1100)]
    for_each(lambda file: file.write_bytes(b"x"), [*files, s3 / "photos/1099.jgw"])
    proxy = request.getfixturevalue("s3_proxy")
    assert list_images(f"{s3}/photos")["image"].tolist() == list(map(str, files))

    proxy.requests.clear()
    with listing.snapshot():
        sidecars = listing.with_sidecars(files[-1])
        assert [file.name for file in sidecars] == ["1099.jpg", "1099.jgw"]
        assert len(proxy.requests) == 2
        assert all(map(listing.is_file, files))
        assert not listing.is_file(s3 / "photos/1100.jpg")
        assert len(proxy.requests) == 3


def test_no_listing_outlives_its_snapshot_or_reaches_a_later_one(s3):
    with listing.snapshot():
        assert not listing.is_file(s3 / "a")
        (s3 / "a").write_bytes(b"x")
        with listing.snapshot():
            assert listing.is_file(s3 / "a")
    for name in "bc":
        assert not listing.is_file(s3 / name)
        (s3 / name).write_bytes(b"x")
        assert listing.is_file(s3 / name)


def test_a_path_in_s3_globs_as_one_on_a_disk_does(s3, s3_proxy, tmp_path, mirror):
    for name in NAMES:
        write_text(tmp_path / name, "x")
    mirror()
    for pattern in ("*", "a*", "*/*", "**/*.jpg", "a/**/er", "[!.]*/deep/*", "a*/*/*/2.jpg"):
        s3_proxy.requests.clear()
        here, there = (sorted(path_in(it, p) for p in it.glob(pattern)) for it in (tmp_path, s3))
        assert here == there != [], pattern
    assert len(s3_proxy.requests) == 1


def test_equal_content_has_one_digest_on_a_disk_and_in_s3(s3, tmp_path, mirror, monkeypatch):
    monkeypatch.setattr(digests, "_PART_BYTES", 4)
    for size in (0, 3, 4, 9):
        (tmp_path / str(size)).write_bytes(bytes(range(size)))
    mirror()
    for file in tmp_path.iterdir():
        assert digests.file_digest(s3 / file.name) == digests.file_digest(file)


def test_machines_share_a_digest_until_its_etag_changes(s3, tmp_path, monkeypatch):
    def on_a_new_machine(answer):
        monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / answer))
        with digests.DigestMemo() as memo:
            return memo.digest([str(s3 / "a")], lambda: answer)

    monkeypatch.setenv("WILDTALLY_STORE", str(s3 / "store"))
    (s3 / "a").write_bytes(b"one")
    assert [on_a_new_machine("1"), on_a_new_machine("2")] == ["1", "1"]
    (s3 / "a").write_bytes(b"two")
    assert on_a_new_machine("3") == "3"
    next((s3 / "store").files()).write_bytes(b"damaged")
    assert on_a_new_machine("4") == "4"


@listing.snapshot()
def test_copies_are_dropped_past_their_cap_but_not_while_in_use(s3, s3_proxy, monkeypatch):
    monkeypatch.setattr(prefetch, "MAX_KEPT_BYTES", 250_000)
    for name in "abcde":
        (s3 / name).write_bytes(bytes(100_000))
    with prefetch.at_hand(s3 / "a") as held:
        (s3 / "e").unlink()  # After the folder was listed.
        assert list(prefetch.fetched_ahead("bce", lambda name: [s3 / name])) == ["b", "c", "e"]
        with prefetch.at_hand(s3 / "d"):
            assert {path.name for path in held.parents[1].glob("*/*")} == {"a", "d"}
    assert len(asked(s3_proxy)) == 5


def test_small_files_are_fetched_32_at_a_time(s3, s3_proxy):
    files = [s3 / f"{number}.jpg" for number in range(32)]
    for_each(lambda file: file.write_bytes(b"x"), files)
    together = threading.Barrier(32, timeout=30)
    s3_proxy.refuses = lambda _, path: path.endswith(".jpg") and together.wait() < 0
    assert list(prefetch.fetched_ahead(files, lambda file: [file])) == files
    assert len(asked(s3_proxy)) == 32
