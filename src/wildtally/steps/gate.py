"""The last step of training: set the model against the champion, and report."""

from pathlib import Path
from shutil import copytree

from wildtally.datasets.dataset import SplitData
from wildtally.kubeflow.pipelines import MODEL
from wildtally.models.bundle import Bundle
from wildtally.reports.assessment import Assessment
from wildtally.reports.training import training_report
from wildtally.steps.lifecycle import conclude, for_kubeflow, output_of, step_of
from wildtally.steps.outputs import MODEL_FILES
from wildtally.steps.search import SEARCH_FINDINGS
from wildtally.storage.ownership import publishing
from wildtally.storage.paths import AnyPath
from wildtally.tasks.registry import task_for
from wildtally.tracking.gate import pass_gate
from wildtally.tracking.registry import model_uri
from wildtally.training.train import read_history


def gate(
    run_id: str,
    data: Path,
    model: Path,
    assessment: Path,
    version: int,
    output_uri: str,
    page: Path,
) -> dict[str, float]:
    """Returns the figures on the test split."""
    with step_of(run_id, "Gate") as run:
        task, bundle = task_for(SplitData.load(data)), Bundle.load(model)
        verdict = pass_gate(task, bundle, version)
        uri = model_uri(task.study.name, version)
        run.tag(model_uri=uri, promoted=str(verdict.promoted).lower(), reason=verdict.reason)

        judged = Assessment.model_validate_json(assessment.read_bytes())
        if (searched := data / SEARCH_FINDINGS).exists():
            judged = judged.merged(Assessment.model_validate_json(searched.read_bytes()))
        report = training_report(
            task.data,
            judged,
            verdict,
            version=version,
            card=bundle.card,
            history=read_history(bundle),
            error_name=task.error_name,
            provenance=bundle.provenance(),
        )
        if folder := output_of(run, task.study.name, output_uri):
            copy_model(bundle, folder)
        outcome: dict[str, object] = {
            "model_uri": uri,
            "promoted": verdict.promoted,
            "reason": verdict.reason,
        }
        if parent := task.data.dataset.parent:
            unchanged = bundle.provenance().is_its_parent
            outcome["parent"] = {"uri": parent.uri, "digest": parent.digest, "unchanged": unchanged}
        conclude(run, folder, report, {**outcome, **judged.metrics}, page)
    return for_kubeflow(judged.metrics["test"])


def copy_model(bundle: Bundle, results: AnyPath) -> None:
    with publishing(results, MODEL_FILES) as draft:
        copytree(bundle.folder, draft / MODEL)
