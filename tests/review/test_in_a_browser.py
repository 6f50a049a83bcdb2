import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect

import wildtally
from tests.review.browsing import Person, browser, serving  # noqa: F401
from tests.review.counts import FOUND

ODD_NAME = list(FOUND)[2]


def test_correcting_survives_a_reload_a_second_tab_and_a_killed_server(browser, counts):  # noqa: F811
    with serving("review", counts, "--observer", "Ana") as server:
        ana, second = Person(browser, server.link), Person(browser, server.link)
        ana.sees_counts(2, 1)
        ana.click(250, 30)
        ana.click(120, 60)
        ana.sees_counts(3, 0)
        ana.point_at(50, 40)
        ana.press("2", "c")
        ana.sees_counts(2, 1)
        ana.press("z")
        ana.sees_counts(3, 0)
        ana.press("y")
        second.sees_counts(2, 1)
        second.press("ArrowLeft", " ")
        ana.sees_counts(3, 1)
        ana.turn()
        ana.click(200, 100)
        ana.sees_counts(2, 1)
        ana.reload()
        assert ana.image == "b.png"
        ana.sees_counts(2, 1)
        ana.page.keyboard.down("Shift")
        ana.point_at(10, 10)
        ana.page.mouse.down()
        ana.point_at(100, 100)
        ana.page.mouse.up()
        ana.page.keyboard.up("Shift")
        ana.sees_counts(0, 1)
    expect(ana.page.locator("#popup")).to_be_visible()

    with serving("review", counts, "--observer", "Ben") as server:
        ana.go_to(server.link)
        assert ana.image == "b.png"
        ana.sees_counts(0, 1)
        ana.turn()
        assert ana.image == ODD_NAME
        ana.reload()
        assert (ana.image, ana.page.locator("img[onerror]").count()) == (ODD_NAME, 0)
        ana.press("o")
        ana.sees("±1.0", ".entry.current")
        ana.sees("2 of 4 done")
        server.terminate()
        assert server.wait() == 0
    assert pd.read_csv(counts / "review/totals.csv")["total"].tolist() == [6]
    points = pd.read_csv(counts / "review/points.csv").dropna(subset="x")
    assert points["observer"].value_counts().to_dict() == {"Ana": 4, "Ben": 1}
    assert points[["x", "y"]].to_numpy()[-1] == pytest.approx([200, 100], abs=1)
    assert ana.errors == second.errors == []
    assert {urlsplit(url).hostname for url in ana.requests} == {"127.0.0.1"}


def test_a_blind_recount_survives_a_killed_server_and_ends_with_the_estimate(browser, counts):  # noqa: F811
    wildtally.audit_plan(counts, n=4)
    with serving("review", counts) as server:
        ana = Person(browser, server.link)
        ana.turn()
        ana.sees_counts(0, 0)
        ana.click(40, 40)
        ana.press("2")
        ana.click(80, 40)
        ana.sees_counts(1, 1)
    with serving("review", counts) as server:
        ana.go_to(server.link)
        ana.sees("1 of 4 done")
        ana.sees_counts(1, 1)
        ana.turn()
        ana.click(40, 40)
        ana.turn()
        assert not [sent for sent in ana.received if "0.37," in sent or "The model's\"" in sent]
        ana.turn()
        ana.sees("Audited total\n3", ".summary")
        ana.press("g")
        ana.sees("Corrected total")
        ana.settle()
        assert [sent for sent in ana.received if "0.37," in sent]
    assert pd.read_csv(counts / "recount.csv")["count"].tolist() == [0, 2, 1, 0]
    assert json.loads((counts / "audit/estimate.json").read_text())["total"] == 3
    assert pd.read_csv(counts / "audit/clicked-points.csv")["x"].count() == 3
    assert ana.errors == []


def test_the_server_wants_its_secret_and_serves_only_the_surveys_images(browser, counts, photos):  # noqa: F811
    (photos / "b.png").write_bytes((photos / "b.png").read_bytes()[:5000])
    with serving("review", counts) as server:
        address, secret = server.link.split("/?token=")
        assert urlsplit(address).hostname == "127.0.0.1"
        ana = Person(browser, server.link)
        tile = next(url for url in ana.requests if "/tiles/" in url)
        events = f"{address}/_nicegui_ws/socket.io/?EIO=4&transport=polling"

        def status(url, token=secret, **options):
            with requests.Session() as session:
                session.trust_env = False
                return session.get(url, params={"token": token}, **options).status_code

        for url in (address, tile, events):
            assert [status(url), status(url, ""), status(url, secret[:-1])] == [200, 401, 401]
            assert status(url, headers={"Origin": "http://127.0.0.1:1"}) == 403
        for path in ["tiles/a.png/0/0/0", f"tiles/{counts}/counts.csv", "counts.csv", "docs"]:
            assert status(f"{address}/{path}") == 404

        ana.turn()
        ana.sees("b.png cannot be read as a photo")
        ana.turn()
        ana.sees("1 of 4 done")


def test_a_script_can_open_the_page_twice_with_no_secret_in_the_browsers_arguments(browser, counts):  # noqa: F811
    script = (
        "import signal, sys, webbrowser, wildtally\n"
        # A shell's background jobs ignore Ctrl-C's own signal.
        "signal.signal(signal.SIGTERM, signal.default_int_handler)\n"
        "webbrowser.open = lambda address: print(address, flush=True)\n"
        "for _ in range(2): wildtally.open_review(sys.argv[1])"
    )
    command = [sys.executable, "-c", script, counts]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for cows in (2, 3):
                address = process.stdout.readline().strip()
                assert "token" not in address
                ana = Person(browser, address, device_scale_factor=2)
                ana.sees_counts(cows, 1)
                ana.click(100 * cows - 30, 20)
                ana.sees_counts(cows + 1, 1)
                ana.page.close()
                process.terminate()
            assert process.wait() == 0
        finally:
            process.kill()


def test_a_port_that_is_taken_is_named(counts):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(wildtally.WildtallyError, match=f"port {port}"):
            wildtally.open_review(counts, port=port, browser=False)
