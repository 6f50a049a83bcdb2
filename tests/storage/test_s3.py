import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import first
from tests.services import free_port
from wildtally.errors import StoreError, WildtallyError
from wildtally.storage.files import read_text, remove, whole, write_text
from wildtally.storage.leases import S3Lease, folder_lease
from wildtally.storage.ownership import Output, publishing
from wildtally.storage.paths import S3Path, as_path
from wildtally.storage.s3 import access
from wildtally.storage.transfers import for_each, on_disk


@pytest.mark.parametrize("name", ["a b.txt", "côte/#1 +50%?.txt"])
def test_what_is_written_is_read_and_listed(s3, name):
    write_text(s3 / name, "seal")
    assert read_text(as_path(f"{s3}/{name}")) == "seal"
    assert list(s3.files()) == [s3 / name]
    assert (s3.is_dir(), s3.is_file(), (s3 / name).is_dir()) == (True, False, False)


def test_a_listing_goes_past_one_page(s3):
    files = [s3 / f"{number:04}" for number in range(1003)]
    for_each(lambda file: file.write_bytes(b""), files)
    assert list(s3.files()) == list(s3.iterdir()) == files


def test_a_folder_takes_the_place_of_the_old_one_and_not_of_its_neighbour(s3, s3_proxy):
    write_text(s3 / "model-2/card", "old")
    for text, names in [("old", ["card", "stale"]), ("new", ["card", "deep/weights"])]:
        with publishing(s3, Output("model", last=("model/card",))) as draft:
            for name in names:
                write_text(draft / "model" / name, text)
    changes = [(method, path) for method, path in s3_proxy.requests if "/model/" in path]
    assert changes[-1] == ("PUT", f"/tests/{s3.key}/model/card")
    with on_disk(s3 / "model") as copy:
        assert sorted(path.name for path in copy.rglob("*")) == ["card", "deep", "weights"]
        assert read_text(copy / "card") == "new"
    remove(s3 / "model")
    assert list(s3.files("model")) == [s3 / "model-2/card"]


def test_a_draft_that_was_never_written_takes_nothing_away(s3):
    write_text(s3 / "model/card", "old")
    with pytest.raises(FileNotFoundError), whole(s3 / "model"):
        pass
    assert read_text(s3 / "model/card") == "old"


def test_a_missing_object_is_told_from_a_refusal(s3, monkeypatch):
    with pytest.raises(WildtallyError, match=f"cannot read {s3}/none: No such object"):
        read_text(s3 / "none")
    with pytest.raises(StoreError, match="bucket"):
        S3Path("misspelt", "a").read_bytes()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    with pytest.raises(StoreError, match="check the AWS keys"):
        (s3 / "none").is_file()


def test_a_store_that_stays_away_is_an_error_of_the_store(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0")
    with pytest.raises(StoreError, match="cannot reach"):
        read_text(s3 / "a")


def test_calls_outlast_refusals_and_lost_replies(s3, s3_proxy):
    s3_proxy.refuses, s3_proxy.loses_reply = first(2, "PUT"), first(1, "GET")
    write_text(s3 / "a", "seal")
    assert read_text(s3 / "a") == "seal"


def test_the_region_is_found_as_the_aws_command_finds_it(s3, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_REGION", "af-south-1")
    assert access().region == "af-south-1"


def test_another_scheme_is_refused_without_repeating_it():
    with pytest.raises(WildtallyError, match="https") as refusal:
        as_path("https://me:secret@example.org/a.tif")
    assert "secret" not in str(refusal.value)


def test_holders_of_a_lease_take_turns(s3):
    write_text(s3 / "tally", "0")

    def add_one(_):
        with S3Lease(s3 / "lease", term_s=6):
            write_text(s3 / "tally", str(int(read_text(s3 / "tally")) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(12)))
    assert read_text(s3 / "tally") == "12"


def test_a_silent_holder_loses_its_lease_and_learns_so(s3):
    with S3Lease(s3 / "lease", term_s=600) as silent, S3Lease(s3 / "lease", term_s=0.1) as heir:
        with pytest.raises(StoreError, match="expired"):
            silent.renew()
        heir.renew()


def test_a_lease_lasts_past_its_term_while_it_is_renewed(s3):
    def take():
        with S3Lease(s3 / "lease", term_s=1):
            pass

    with ThreadPoolExecutor(1) as pool, S3Lease(s3 / "lease", term_s=0.3) as held:
        waiter = pool.submit(take)
        time.sleep(2)
        held.renew()
        assert not waiter.done()


def test_a_lost_reply_does_not_lock_out_the_holder(s3, s3_proxy):
    s3_proxy.loses_reply = first(1, "PUT")
    with folder_lease(s3) as confirm:
        confirm()
    assert [method for method, _ in s3_proxy.requests].count("GET") == 2


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_ENDPOINT_URL", "hush:hush@127.0.0.1:9000"),
        ("AWS_SESSION_TOKEN", "hush\r"),
        ("AWS_ACCESS_KEY_ID", "hush\n"),
        ("WILDTALLY_PATIENCE_S", "5m"),
    ],
)
def test_a_mistyped_setting_is_named_and_not_repeated(s3, monkeypatch, variable, value):
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", variable)  # So that no earlier client is reused.
    monkeypatch.setenv(variable, value)
    with pytest.raises(WildtallyError, match=variable) as refusal:
        (s3 / "a").is_file()
    assert "hush" not in str(refusal.value)
