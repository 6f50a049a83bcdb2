"""The three steps of a search. Most runs have none, so heavy imports wait until there is one."""

from pathlib import Path
from shutil import copytree

from wildtally.datasets.description import study_of
from wildtally.progress import note
from wildtally.storage.files import write_text
from wildtally.storage.threads import share_cores

# The search's part of the report and the metrics, which travels with the data.
SEARCH_FINDINGS = "search.json"


def plan_search(run_id: str, data: Path) -> list[int]:
    """Returns a number for each worker."""
    if not study_of(data).search:
        return []
    from wildtally.datasets.samples import SplitData
    from wildtally.evaluation.wording import counted
    from wildtally.steps.failing import step_of
    from wildtally.training.search.board import open_board
    from wildtally.training.search.planning import plan_of

    with step_of(run_id, "Plan the search") as run:
        plan = plan_of(SplitData.load(data))
        run.tag(search=plan.name)
        note(f"Varying {', '.join(plan.space.distributions)}")
        with open_board(plan, create=True) as board:
            if earlier := board.records():
                note(f"Going on from {counted(len(earlier), 'earlier trial')}")
    return list(range(1, min(plan.search.workers, plan.search.most_trials) + 1))


def run_trials(run_id: str, data: Path, worker: int) -> None:
    from wildtally.datasets.samples import SplitData
    from wildtally.steps.failing import step
    from wildtally.tracking.runs import Run
    from wildtally.training.search.board import open_board
    from wildtally.training.search.planning import plan_of
    from wildtally.training.search.working import work

    # Not `step_of`: a worker that fails is started again, so the run has not failed yet.
    with step(f"Search, worker {worker}"):
        plan = plan_of(split := SplitData.load(data))
        share_cores(min(plan.search.workers, plan.search.most_trials))
        from wildtally.training.search.trials import Trainer

        with open_board(plan) as board:
            work(board, Run(run_id), Trainer(split))


def choose_settings(run_id: str, data: Path, chosen: Path) -> None:
    if not study_of(data).search:
        copytree(data, chosen, dirs_exist_ok=True)
        return
    from wildtally.datasets.samples import SplitData
    from wildtally.steps.failing import step_of
    from wildtally.tasks.choosing import task_for
    from wildtally.training.search.board import open_board
    from wildtally.training.search.concluding import conclude_search
    from wildtally.training.search.planning import plan_of, with_settings

    with step_of(run_id, "Choose the settings") as run:
        plan = plan_of(split := SplitData.load(data))
        with open_board(plan) as board:
            records = board.records()
        settings, findings = conclude_search(plan, records, run, task_for(split).error_name)
        with_settings(split, settings).save(chosen)
        write_text(chosen / SEARCH_FINDINGS, findings.model_dump_json())
