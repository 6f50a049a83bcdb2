"""The search's own logic, on a made-up error surface in place of a network."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import optuna
import pytest
import torch

from wildtally.errors import WildtallyError
from wildtally.training.search.plan import plan_of
from wildtally.training.search.queue import conclude_search, importance, open_queue, work
from wildtally.training.search.trials import falls_behind, ranked, seconds_spent

RATE = "training.learning_rate"
EPOCHS = 10


def bowl(settings, on_epoch):
    """Only the learning rate matters, and 0.002 is best."""
    with suppress(optuna.TrialPruned):
        for epoch in range(1, EPOCHS + 1):
            error = abs(math.log(settings[RATE] / 0.002)) + 1 / epoch
            on_epoch({"epoch": epoch, "val_error": error}, epoch / EPOCHS)
    return 5.0


def search(plan, parent, train=bowl):
    with open_queue(plan, create=True) as queue:
        work(queue, parent, train)
        return queue.records()


def raising(error, *, on_calls):
    calls = []

    def train(settings, on_epoch):
        calls.append(settings)
        if len(calls) in on_calls:
            raise error
        return bowl(settings, on_epoch)

    train.calls = calls
    return train


def test_a_search_starts_from_the_study_prunes_and_finds_what_matters(searched, parent, children):
    plan = plan_of(searched(trials=16))
    records = search(plan, parent)
    assert [record.number for record in records] == list(range(1, 17))
    assert (plan.space.settings(records[0].params), records[0].epochs) == (plan.space.own, EPOCHS)
    assert {record.epochs for record in records if record.state == "pruned"} == {2, 4}
    assert sum(record.epochs for record in records) < 0.75 * 16 * EPOCHS

    settings, findings = conclude_search(plan, records, parent, "Error")
    tried = [plan.space.settings(record.params)[RATE] for record in records]
    assert settings[RATE] == min(tried, key=lambda rate: abs(math.log(rate / 0.002)))
    assert findings.metrics["search"]["val_error"] < findings.metrics["search"]["own_val_error"]
    assert next(iter(importance(plan.space, ranked(records)))) == RATE
    assert [block.kind for block in findings.sections[0].blocks].count("figure") == 2

    for run, record, rate in zip(children(), records, tried, strict=True):
        assert (run.info.run_name, run.info.status) == (f"Trial {record.number}", "FINISHED")
        assert float(run.data.params[RATE]) == rate
        assert run.data.metrics["best_val_error"] == record.error
        assert run.data.tags["wildtally.trial"] == record.state


def test_the_studys_own_settings_are_never_pruned_and_win_a_tie(searched, parent):
    plan = plan_of(searched(trials=2))

    def slow_starter(settings, on_epoch):
        # A second worker does a whole trial while the first is still in its first epoch.
        with open_queue(plan) as queue, queue.next_trial(print) as other:
            falls_behind(other, 0.0, share_done=0.2)
            queue.study.tell(other, 0.0)
        return bowl(settings, on_epoch)

    own, other = search(plan, parent, slow_starter)
    assert (own.state, own.epochs) == ("finished", EPOCHS)
    assert ranked([replace(other, error=own.error), own])[0] == own


def test_a_stopped_search_goes_on_with_the_trial_that_was_cut_short(searched, parent, children):
    plan, train = plan_of(searched(trials=4)), raising(KeyboardInterrupt, on_calls={3})
    with pytest.raises(KeyboardInterrupt):
        search(plan, parent, train)
    assert len(search(plan, parent, train)) == 4
    assert len(train.calls) == 5
    assert train.calls[2] == train.calls[3]
    statuses = [run.info.status for run in children()]
    assert statuses == ["FINISHED", "FINISHED", "KILLED", "FINISHED", "FINISHED"]

    larger = replace(plan, search=plan.search.model_copy(update={"trials": 5}))
    assert len(search(larger, parent, train)) == 5
    assert len(train.calls) == 6


def test_a_trial_that_keeps_killing_its_worker_is_given_up_unless_it_is_the_first(searched, parent):
    plan, train = plan_of(searched(trials=3)), raising(SystemExit, on_calls={1, 2, 3, 5, 6})
    for _ in range(5):
        with pytest.raises(SystemExit):
            search(plan, parent, train)
    own, deadly, last = search(plan, parent, train)
    assert (own.state, deadly.state, last.failure) == ("finished", "failed", "")
    assert "died 2 times" in deadly.failure


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate"), "ran out of memory"),
        (MemoryError(), "ran out of memory"),
        (WildtallyError("training diverged"), "training diverged"),
    ],
)
def test_a_trial_fails_alone(searched, parent, children, error, said):
    plan = plan_of(searched(trials=3, prune=False))
    records = search(plan, parent, raising(error, on_calls={1}))
    assert [record.state for record in records] == ["failed", "finished", "finished"]
    assert [run.info.status for run in children()] == ["FAILED", "FINISHED", "FINISHED"]
    _, findings = conclude_search(plan, records, parent, "Error")
    assert findings.metrics["search"]["own_val_error"] is None
    assert said in findings.sections[0].blocks[-1].text


def test_a_full_disk_is_not_blamed_on_the_trial(searched, parent):
    plan, train = plan_of(searched(trials=1)), raising(OSError(28, "No space"), on_calls={1})
    with pytest.raises(OSError, match="No space"):
        search(plan, parent, train)
    assert [record.state for record in search(plan, parent, train)] == ["finished"]


def test_a_hopeless_search_ends_early_with_its_cause_and_is_not_remembered(searched, parent):
    plan = plan_of(searched(trials=7))
    records = search(plan, parent, raising(WildtallyError("no weights"), on_calls=range(99)))
    assert len(records) == 5
    with pytest.raises(WildtallyError, match="no weights"):
        conclude_search(plan, records, parent, "Error")
    assert not any(record.failure for record in search(plan, parent))


def test_a_small_space_is_tried_once_over(searched, parent):
    space = {RATE: ["0.0006", "0.001"], "training.batch_size": {"low": 15, "high": 16}}
    fixed = {"model.encoder": "fixed", "training.loss": "fixed"}
    plan = plan_of(
        searched("seals", f"{RATE}=0.001", "training.batch_size=16", space=space | fixed)
    )
    tried = [tuple(sorted(record.params.items())) for record in search(plan, parent)]
    assert len(tried) == len(set(tried)) == 4


def test_when_time_is_short_the_first_trial_still_finishes(searched, parent):
    assert [it.state for it in search(plan_of(searched(minutes=1e-9)), parent)] == ["finished"]


def test_time_is_counted_once_across_workers_and_not_while_stopped():
    spans = [(0, 10), (5, 10), (6, 1), (9000, 3)]
    attempts = [
        optuna.create_trial(value=0, user_attrs={"progress": {"began": began, "seconds": seconds}})
        for began, seconds in spans
    ]
    assert seconds_spent(attempts) == 18


def test_workers_on_the_embedded_database_keep_to_the_budget(searched, parent, children):
    plan = plan_of(searched(trials=7))
    with ThreadPoolExecutor(3) as pool:
        records, *_ = pool.map(lambda _: search(plan, parent), range(3))
    assert len({str(record.params) for record in records}) == len(children()) == 7
