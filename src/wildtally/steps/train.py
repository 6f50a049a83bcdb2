"""Train a model, or find the one that the same data, settings and code gave before."""

from pathlib import Path
from shutil import copytree

from wildtally.datasets.dataset import SplitData
from wildtally.steps.lifecycle import retried_step_of
from wildtally.study.loading import study_of
from wildtally.tracking.runs import new_epoch_logger
from wildtally.training.train import train_bundle


def train(run_id: str, data: Path, model: Path, *, gpus: int = 0) -> None:
    """`gpus` are for a TrainJob's nodes."""
    title = "Fine-tune" if study_of(data).model.start_from else "Train"
    with retried_step_of(run_id, title, task=title) as run:
        split, nodes = SplitData.load(data), None
        if (count := split.dataset.study.training.nodes) > 1:
            from wildtally.kubeflow.trainjob import cluster_nodes

            nodes = cluster_nodes(count, gpus)
        bundle = train_bundle(split, on_epoch=new_epoch_logger(run), nodes=nodes)
        run.tag(trained_on=split.dataset.digest)
        run.log_params({"card": bundle.card.model_dump(mode="json", exclude={"data_digest"})})
        copytree(bundle.folder, model, dirs_exist_ok=True)
