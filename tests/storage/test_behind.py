import threading
from contextlib import suppress
from functools import partial

import pytest

from wildtally.errors import StoreError
from wildtally.storage.threads import WriteBehind


@pytest.mark.parametrize(("fails", "expected"), [(False, [1]), (True, [1, 3])])
def test_the_latest_write_that_waits_is_made_only_if_the_work_fails(fails, expected):
    written, begun = [], threading.Event()
    with suppress(SystemExit), WriteBehind(interval_s=600) as later:
        later(lambda: (written.append(1), begun.set()))
        assert begun.wait(30)
        for number in (2, 3):
            later(partial(written.append, number))
        if fails:
            raise SystemExit
    assert written == expected


def test_a_write_that_fails_is_told_of_and_the_next_is_still_made(capsys):
    tried, made = threading.Event(), threading.Event()

    def refused():
        tried.set()
        raise StoreError("S3 refuses")

    with WriteBehind(interval_s=0) as later:
        later(refused)
        assert tried.wait(30)
        later(made.set)
        assert made.wait(30)
    assert "S3 refuses" in capsys.readouterr().err
