import itertools
import json
from datetime import datetime

import pytest

from tests.standin.serving import befalling
from wildtally import schedule, sync
from wildtally.errors import WildtallyError

MONDAYS, SUNDAYS = "0 3 * * 1", "0 3 * * 7"


def on(server):
    recurring = server.kubeflow.all("recurring_run")
    return [(one["trigger"]["cron_schedule"]["cron"], one["status"]) for one in recurring]


def failing_after(requests):
    fates = iter([None] * requests)
    return lambda _: next(fates, 400)


def test_applying_twice_leaves_one_schedule_and_a_change_replaces_it(wildtally, server, study):
    for cron, change in [(MONDAYS, "created"), (MONDAYS, "unchanged"), (SUNDAYS, "replaced")]:
        code, out, _ = wildtally("schedule", study, "--cron", cron, "--cluster", server.url)
        assert (code, out.splitlines()[0]) == (0, f"seals: {cron}, {change}")
    assert out.count("Sun ") == 3
    assert on(server) == [("0 0 3 * * 0", "ENABLED")]
    assert server.kubeflow.most_enabled == {"season seals": 1}
    assert not server.kubeflow.cascaded


def test_a_crash_at_any_request_is_mended_by_applying_again(server, study):
    for requests in itertools.count():
        schedule(study, cron=MONDAYS, cluster=server.url)
        server.mishap = failing_after(requests)
        try:
            schedule(study, cron=SUNDAYS, cluster=server.url)
            break
        except WildtallyError:
            server.mishap = lambda _: None
        schedule(study, cron=SUNDAYS, cluster=server.url)
        assert on(server) == [("0 0 3 * * 0", "ENABLED")]
    assert requests > 6
    assert server.kubeflow.most_enabled == {"season seals": 1}


def test_a_replacement_that_is_refused_leaves_the_old_schedule_on(server, study):
    schedule(study, cron=MONDAYS, cluster=server.url)
    server.mishap = befalling("CreateRecurringRun", 400)
    with pytest.raises(WildtallyError, match="400"):
        schedule(study, cron=SUNDAYS, cluster=server.url)
    assert on(server) == [("0 0 3 * * 1", "ENABLED")]


def test_duplicates_are_removed_from_every_page(server, study):
    schedule(study, cron=MONDAYS, cluster=server.url)
    [first] = server.kubeflow.all("recurring_run")
    fields = {key: first[key] for key in first.keys() - {"recurring_run_id", "created_at"}}
    for _ in range(3):
        server.kubeflow.add("recurring_run", {"display_name": "season seals"})
        server.kubeflow.add("recurring_run", fields)
    schedule(study, cron=MONDAYS, cluster=server.url)
    assert [one for one in server.kubeflow.all("recurring_run") if "trigger" in one] == [first]
    assert len(server.kubeflow.all("recurring_run")) == 4


def test_a_paused_schedule_is_made_anew_so_that_it_does_not_catch_up(server, study):
    schedule(study, cron=MONDAYS, cluster=server.url)
    [paused] = server.kubeflow.all("recurring_run")
    paused.update(mode="DISABLE", status="DISABLED")
    assert schedule(study, cron=MONDAYS, cluster=server.url)["change"] == "replaced"
    assert on(server) == [("0 0 3 * * 1", "ENABLED")]


def test_schedules_are_listed_and_removed_but_not_the_charts(wildtally, server, study, chart):
    sync(chart({"name": "birds"}), cluster=server.url)
    schedule(study, cron=SUNDAYS, cluster=server.url)
    there = ["schedule", "--cluster", server.url]
    listed = json.loads(wildtally(*there, "--list", "--json")[1])
    assert [(one["name"], one["cron"]) for one in listed] == [
        ("birds", MONDAYS),
        ("seals", SUNDAYS),
    ]
    assert wildtally(*there, "--remove", "seals")[0] == 0
    assert "Kubeflow has birds" in wildtally(*there, "--remove", "seals")[2]
    assert "is kept by platform" in wildtally(*there, "--remove", "birds")[2]
    assert len(on(server)) == 1


def test_a_dry_run_needs_no_cluster_and_no_store(wildtally, tmp_path):
    text = "name: seals\ntask: regression\nimages: photos\nsurveys: s3://archive/{season}/*.jpg"
    (tmp_path / "study.yaml").write_text(text)
    code, out, _ = wildtally("schedule", "study.yaml", "--cron", MONDAYS, "--dry-run", "--json")
    times = [f"{datetime.fromisoformat(time):%a %H:%M}" for time in json.loads(out)["next"]]
    assert (code, times) == (0, ["Mon 03:00"] * 3)
