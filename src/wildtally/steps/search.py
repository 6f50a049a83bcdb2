"""The three steps of a search. Most runs have none, so heavy imports wait until there is one."""

from pathlib import Path
from shutil import copytree

from wildtally.progress import note
from wildtally.storage.files import write_text
from wildtally.storage.threads import share_cores
from wildtally.study.loading import study_of

# The search's part of the report and the metrics, which travels with the data.
SEARCH_FINDINGS = "search.json"


def plan_search(run_id: str, data: Path) -> list[int]:
    """Returns a number for each worker."""
    if not study_of(data).search:
        return []
    from wildtally.datasets.dataset import SplitData
    from wildtally.reports.page import counted
    from wildtally.steps.lifecycle import step_of
    from wildtally.training.search.plan import plan_of
    from wildtally.training.search.queue import open_queue

    with step_of(run_id, "Plan the search") as run:
        plan = plan_of(SplitData.load(data))
        run.tag(search=plan.name)
        note(f"Varying {', '.join(plan.space.distributions)}")
        with open_queue(plan, create=True) as queue:
            if earlier := queue.records():
                note(f"Going on from {counted(len(earlier), 'earlier trial')}")
    return list(range(1, min(plan.search.workers, plan.search.most_trials) + 1))


def run_trials(run_id: str, data: Path, worker: int) -> None:
    from wildtally.datasets.dataset import SplitData
    from wildtally.steps.lifecycle import step
    from wildtally.tracking.runs import Run
    from wildtally.training.search.plan import plan_of
    from wildtally.training.search.queue import open_queue, work

    # Not `step_of`: a worker that fails is started again, so the run has not failed yet.
    with step(f"Search, worker {worker}"):
        plan = plan_of(split := SplitData.load(data))
        share_cores(min(plan.search.workers, plan.search.most_trials))
        from wildtally.training.search.objective import Trainer

        with open_queue(plan) as queue:
            work(queue, Run(run_id), Trainer(split))


def choose_settings(run_id: str, data: Path, chosen: Path) -> None:
    if not study_of(data).search:
        copytree(data, chosen, dirs_exist_ok=True)
        return
    from wildtally.datasets.dataset import SplitData
    from wildtally.steps.lifecycle import step_of
    from wildtally.tasks.registry import task_for
    from wildtally.training.search.plan import plan_of, with_settings
    from wildtally.training.search.queue import conclude_search, open_queue

    with step_of(run_id, "Choose the settings") as run:
        plan = plan_of(split := SplitData.load(data))
        with open_queue(plan) as queue:
            records = queue.records()
        settings, findings = conclude_search(plan, records, run, task_for(split).error_name)
        with_settings(split, settings).save(chosen)
        write_text(chosen / SEARCH_FINDINGS, findings.model_dump_json())
