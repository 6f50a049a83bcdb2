import pytest

from wildtally.datasets.splits import Ledger
from wildtally.errors import WildtallyError
from wildtally.progress import listening
from wildtally.steps.lifecycle import step_of
from wildtally.tracking.client import connect
from wildtally.tracking.ledger import read_ledger, record_ledger
from wildtally.tracking.runs import Run


def stored(run):
    with connect() as client:
        return client.get_run(run.id)


def test_a_failed_step_fails_its_run_with_the_reason():
    run, events = Run.start("failing", pipeline="train"), []
    with listening(events.append), pytest.raises(SystemExit), step_of(run.id, "Split"):
        raise WildtallyError("nothing is left for test")
    run.end("KILLED")
    assert stored(run).info.status == "FAILED"
    assert stored(run).data.tags["wildtally.error"] == events[-1].text == "nothing is left for test"


def test_any_name_of_a_site_can_be_logged():
    run = Run.start("names", pipeline="train")
    run.log_metrics({"site": {"../Île (sud)": 1.5, "undefined": float("nan"), "text": "no"}})
    assert stored(run).data.metrics == {"site.___Île _sud_": 1.5}


def test_a_run_inherits_the_ledger_of_its_own_study():
    record_ledger(Run.start("ledgers", pipeline="train"), Ledger(splits={"a": "test"}))
    Run.start("ledgers", pipeline="train")
    assert read_ledger("ledgers").splits == {"a": "test"}
    Run.start("another", pipeline="train")
    assert read_ledger("another").splits == {}
