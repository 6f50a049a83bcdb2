"""The face that a bundle shows to ``mlflow.pyfunc.load_model``.

Stored models name this module, so it must stay.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.pyfunc.model import PythonModel

from wildtally.datasets.catalog import STATED_COLUMNS, files_of_row
from wildtally.inference.counter import Target, count_row, count_table, fetched
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.storage.listing import snapshot

warnings.filterwarnings("ignore", ".*Add type hints to the `predict` method")


class CountingModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self._bundle = Bundle.load(Path(context.artifacts["bundle"]))
        self._counter = load_counter(self._bundle)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Image paths, or a frame like an image table, to the rows of counts.csv.

        It has no type hints, because MLflow would take them for a schema.
        """
        if not isinstance(model_input, pd.DataFrame | dict):
            model_input = {"image": np.ravel(model_input)}
        table = pd.DataFrame(model_input)
        if "image" not in table:
            raise ValueError("give image paths, or a table with an `image` column")
        columns = ["image", "pan", "mask", *STATED_COLUMNS]
        files = table.reindex(columns=columns).astype("str").fillna("")
        targets = [Target(files_of_row(row)) for row in files.itertuples()]
        classes = self._bundle.card.classes
        with snapshot():
            rows = [count_row(result, classes) for result in self._counter.count(fetched(targets))]
        counts = count_table(rows, self._bundle.card).set_axis(table.index)
        # MLflow serves a nullable column's gaps as null, and others' as NaN, which is not JSON.
        return counts.astype(dict.fromkeys(counts.columns[counts.isna().any()], "Float64"))
