"""A model's judgement on the test split, or the one that the same inputs gave before."""

from pathlib import Path

import pandas as pd

from wildtally.datasets.dataset import SplitData, frame_digest
from wildtally.inference.runtimes import choose_runtime
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.reports.assessment import Assessment
from wildtally.storage.cache import kept
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.tasks.registry import task_for
from wildtally.versions import VERSIONS

_ASSESSMENT, _OUTCOMES = "assessment.json", "outcomes.parquet"


def assess_once(data: SplitData, bundle: Bundle) -> tuple[Assessment, pd.DataFrame]:
    settings = data.dataset.study.model_dump(mode="json", exclude={"gate"})
    # The results name the images, so here their paths matter as well as their contents.
    named = frame_digest(data.table[["image", "weight"]])
    model = [bundle.digest(), *choose_runtime(bundle)]
    digest = digest_of(model, data.digest, named, settings, VERSIONS)
    assessed = False

    def assess(folder: Path) -> None:
        nonlocal assessed
        judged, table = task_for(data).assess(bundle)
        write_text(folder / _ASSESSMENT, judged.model_dump_json())
        table.to_parquet(folder / _OUTCOMES)
        assessed = True

    folder = kept("assessments", digest, assess)
    if not assessed:
        note("The model and the test data are unchanged, so the earlier evaluation is reused")
    judged = Assessment.model_validate_json((folder / _ASSESSMENT).read_bytes())
    return judged, pd.read_parquet(folder / _OUTCOMES)
