import time
import uuid
from contextlib import contextmanager

from tests.training.search.outage import check_search_through
from wildtally.tracking.runs import Run
from wildtally.training.search.plan import plan_of


def test_a_search_loses_and_repeats_no_trial_when_postgresql_is_away_for_30_s(
    tiny_data, on_platform, capsys
):
    """MLflow keeps its runs in the same server, and so is away too."""

    @contextmanager
    def outage():
        on_platform.postgresql.stop()
        try:
            yield
            time.sleep(30)
        finally:
            on_platform.postgresql.start()

    plan = plan_of(tiny_data("seals", "search={trials: 3, prune: false}"))
    check_search_through(outage, plan, Run.start(uuid.uuid4().hex, pipeline="train"), watched_s=8)
    said = capsys.readouterr().err
    assert "PostgreSQL does not answer" in said
    assert not any(password in said for password in on_platform.passwords.values())
