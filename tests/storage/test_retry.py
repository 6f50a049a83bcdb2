import time

from wildtally.storage.retry import with_retries


def test_patience_begins_at_the_first_failure(monkeypatch):
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "300")
    clock = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    outcomes = iter([ConnectionError(), "whole"])

    def long_transfer():
        clock[0] += 1000
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    assert with_retries("a server", long_transfer, lambda _: True) == "whole"
