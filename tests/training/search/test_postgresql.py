import json
import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from optuna.trial import TrialState

from tests.training.search.outage import check_search_through
from wildtally.errors import WildtallyError
from wildtally.progress import listening
from wildtally.steps.search import plan_search, run_trials
from wildtally.tracking.client import tracking_uri
from wildtally.training.search.database import DATABASE_VARIABLE, PostgreSQL
from wildtally.training.search.plan import plan_of
from wildtally.training.search.queue import open_queue, work

# Both wait until both have imported, or one could finish the search alone.
WORKER = """
import sys, pathlib, wildtally.steps.search, wildtally.training.search.objective
from wildtally.training.search.database import PostgreSQL
PostgreSQL.grace_s = 3
print("ready", file=sys.stderr, flush=True)
sys.stdin.read()
wildtally.steps.search.run_trials(sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3]))
"""


def test_two_workers_finish_one_search_though_one_is_killed(
    searched, parent, children, postgresql, tmp_path, monkeypatch
):
    monkeypatch.setenv(DATABASE_VARIABLE, postgresql)
    space = {"model.encoder": "fixed"}
    data = searched(trials=5, workers=2, epochs=3, prune=False, space=space)
    data.save(tmp_path)
    assert plan_search(parent.id, tmp_path) == [1, 2]

    with ExitStack() as stack:

        def start(number):
            worker = subprocess.Popen(
                [sys.executable, "-c", WORKER, parent.id, tmp_path, str(number)],
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env={**os.environ, "OMP_NUM_THREADS": "1"},
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            return worker

        doomed = start(1)
        survivor = start(2)
        for worker in (doomed, survivor):
            assert "ready\n" in iter(worker.stderr.readline, "")
        for worker in (doomed, survivor):
            worker.stdin.close()
        said = ""
        while "Epoch 1 of" not in said:
            line = doomed.stderr.readline()
            assert line, said
            said += line
        doomed.send_signal(signal.SIGKILL)
        said += survivor.stderr.read()
        assert survivor.wait() == 0, said

    with open_queue(plan_of(data)) as queue:
        records, attempts = queue.records(), queue.study.trials
    (lost,) = [attempt for attempt in attempts if attempt.state == TrialState.FAIL]
    assert [record.number for record in records] == [1, 2, 3, 4, 5]
    assert {record.state for record in records} == {"finished"}
    assert len({json.dumps(record.params, sort_keys=True) for record in records}) == 5
    assert len(attempts) == 6
    assert records[lost.user_attrs["number"] - 1].params == lost.params
    assert sorted(run.info.status for run in children()) == [*["FINISHED"] * 5, "KILLED"]
    with psycopg.connect(postgresql) as session:
        assert session.execute("SELECT count(*) FROM trials").fetchone() == (6,)
    assert psycopg.conninfo.conninfo_to_dict(postgresql)["password"] not in said + str(children())


def test_a_trial_that_is_preempted_twice_goes_on_in_new_pods(
    searched, parent, postgresql, s3, tmp_path, monkeypatch
):
    monkeypatch.setenv(DATABASE_VARIABLE, postgresql)
    monkeypatch.setenv("WILDTALLY_STORE", str(s3))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{tracking_uri()}?timeout=60")
    monkeypatch.setattr(PostgreSQL, "grace_s", 0)
    space = {"model.encoder": "fixed", "training.batch_size": [16]}
    data = searched(
        "seals", "model.encoder=resnet10t", trials=2, epochs=3, prune=False, space=space
    )
    data.save(tmp_path)
    plan_search(parent.id, tmp_path)
    trained = []

    def preempt(event):
        if ": Epoch" in event.text:
            trained.append(event.text.partition(" of ")[0])
            if trained[-1] in ("Trial 2: Epoch 1", "Trial 2: Epoch 2"):
                signal.raise_signal(signal.SIGTERM)

    def in_new_pod(name):
        monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / name))
        with listening(preempt):
            run_trials(parent.id, tmp_path, 1)

    for pod in "ab":
        with pytest.raises(SystemExit, match="143"):
            in_new_pod(pod)
    in_new_pod("c")
    assert trained == [f"Trial {trial}: Epoch {epoch}" for trial in (1, 2) for epoch in (1, 2, 3)]
    with open_queue(plan_of(data)) as queue:
        assert [(it.state, it.epochs) for it in queue.records()] == [("finished", 3)] * 2
    assert not list((s3 / "checkpoints").files())


def test_a_worker_that_is_slow_to_return_from_an_outage_keeps_its_trial(
    searched, parent, postgresql, postgresql_server, monkeypatch
):
    monkeypatch.setenv(DATABASE_VARIABLE, postgresql)
    monkeypatch.setattr("wildtally.training.search.database._RETAKE_S", 2)
    name = postgresql.rpartition("/")[2]

    @contextmanager
    def outage():
        with psycopg.connect(f"{postgresql_server}/postgres", autocommit=True) as session:
            session.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            session.execute(ending, [name])
            yield
            time.sleep(0.5)
            session.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    check_search_through(outage, plan_of(searched(trials=3, prune=False)), parent, watched_s=3)


def test_a_lost_reply_makes_no_second_study_or_trial(
    searched, parent, children, postgresql, monkeypatch
):
    monkeypatch.setenv(DATABASE_VARIABLE, postgresql)
    PostgreSQL(postgresql).storage()
    commit, seen, calls = psycopg.Connection.commit, [], []
    tables = "studies", "trial_user_attributes", "trial_intermediate_values"
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    contents = f"SELECT {counts}, array(SELECT state::text FROM trials ORDER BY trial_id)"

    def lose_the_reply_to_every_change(session):
        now = session.execute(contents).fetchone()
        commit(session)
        if now not in seen:
            seen.append(now)
            session.close()
            raise psycopg.OperationalError("server closed the connection unexpectedly")

    def train(settings, on_epoch):
        calls.append(settings)
        on_epoch({"epoch": 1, "val_error": 0.5}, 1.0)
        return 5.0

    monkeypatch.setattr(psycopg.Connection, "commit", lose_the_reply_to_every_change)
    with open_queue(plan_of(searched(trials=2)), create=True) as queue:
        work(queue, parent, train)
    studies, *_, states = seen[-1]
    assert (studies, states) == (1, ["COMPLETE"] * 2)
    assert len(seen) > 15
    assert len(calls) == len(children()) == 2


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://tester:hunter2@{host}/postgres", "password authentication failed"),
        ("postgresql+psycopg://tester:hunter2@{host}/postgres", "password authentication failed"),
        ("postgresql://tester:hunter2%zz@{host}/postgres", "cannot use the database"),
        ("tester:hunter2@{host}", "should look like postgresql://"),
    ],
)
def test_a_wrong_address_is_explained_and_its_password_is_not_shown(
    searched, postgresql_server, monkeypatch, url, said
):
    monkeypatch.setenv(DATABASE_VARIABLE, url.format(host=postgresql_server.rpartition("@")[2]))
    with pytest.raises(WildtallyError, match=said) as caught, open_queue(plan_of(searched())):
        pass
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_another_programs_database_is_left_alone(searched, postgresql, monkeypatch):
    monkeypatch.setenv(DATABASE_VARIABLE, postgresql)
    with psycopg.connect(postgresql, autocommit=True) as session:
        session.execute("CREATE TABLE alembic_version (version_num text)")
        plan = plan_of(searched())
        with pytest.raises(WildtallyError, match="such as MLflow"), open_queue(plan, create=True):
            pass
        tables = session.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert tables.fetchall() == [("alembic_version",)]


def test_a_worker_that_cannot_see_the_search_does_not_begin_one_of_its_own(searched):
    with pytest.raises(WildtallyError, match=DATABASE_VARIABLE), open_queue(plan_of(searched())):
        pass
