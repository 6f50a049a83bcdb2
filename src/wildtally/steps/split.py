"""Split the data, keeping every assignment that the study has made before."""

from dataclasses import replace
from pathlib import Path

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.splits import SPLITS, split_dataset
from wildtally.evaluation.gate import promotion_warnings
from wildtally.progress import note
from wildtally.steps.lifecycle import publishing, step_of
from wildtally.storage.leases import shared_lease
from wildtally.storage.tables import write_table
from wildtally.tracking.ledger import read_ledger, record_ledger

_RECORDED = ["image", "split", "group", "site", "count", "weight", "picture", "area"]


def split(run_id: str, dataset: Path, data: Path) -> None:
    with step_of(run_id, "Split") as run:
        checked = Dataset.load(dataset)
        with shared_lease("ledger", checked.study.name) as confirm:
            parted, ledger = split_dataset(checked, read_ledger(checked.study.name))
            confirm()
            record_ledger(run, ledger)
        sizes = {name: int((parted.table["split"] == name).sum()) for name in SPLITS}
        note(", ".join(f"{size:,} {name}" for name, size in sizes.items()))
        for warning in (warnings := promotion_warnings(parted)):
            note(warning)
        parted = replace(parted, dataset=replace(checked, warnings=(*checked.warnings, *warnings)))
        run.log_params({"data": {"split_digest": parted.digest, **sizes}})
        with publishing(run, None) as draft:
            write_table(draft / "split" / "samples.csv", parted.table[_RECORDED])
        parted.save(data)
