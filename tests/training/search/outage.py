"""A search whose database goes away while two workers train and a third waits to inherit."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from optuna.trial import TrialState

from wildtally.training.search.queue import open_queue, work


def check_search_through(outage, plan, parent, *, watched_s):
    """`plan` has three trials. The first is in one epoch until `watched_s` after the outage, the
    second ends an epoch in the midst of it, and the third is over before it.
    """
    away, back, calls = threading.Event(), threading.Event(), []
    turns = iter([back, away])

    def train(settings, on_epoch):
        calls.append(settings)
        turn = next(turns, None)
        on_epoch({"epoch": 1, "val_error": 2.0}, 0.5)
        assert not turn or turn.wait(300)
        on_epoch({"epoch": 2, "val_error": 1.0}, 1.0)
        return 5.0

    def worker():
        with open_queue(plan) as queue:
            work(queue, parent, train)

    with open_queue(plan, create=True) as queue, ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(worker) for _ in range(3)]
        try:
            while not any(record.state == "finished" for record in queue.records()):
                assert not any(it.done() and it.exception() for it in workers)
                time.sleep(0.2)
            with outage():
                away.set()
            time.sleep(watched_s)
        finally:
            away.set()
            back.set()
        assert [it.result() for it in workers] == [None] * 3
        assert [attempt.state for attempt in queue.study.trials] == [TrialState.COMPLETE] * 3
        assert [(it.number, it.epochs) for it in queue.records()] == [(1, 2), (2, 2), (3, 2)]
    assert len(calls) == 3
