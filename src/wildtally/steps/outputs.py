"""What the pipelines that train leave in the user's folder."""

from wildtally.kubeflow.pipelines import MODEL, REFINEMENT
from wildtally.storage.ownership import Output, marked_by
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import METRICS, REPORT

PREDICTIONS = "predictions.csv"
_CARD = f"{MODEL}/model.json"
_OF_TRAINING = {"run_id", "model_uri", "promoted"}
_BUNDLE = ("model.json", "provenance.json", "history.csv", "graph*.onnx", "*.safetensors")
_trained_here = marked_by(METRICS, _OF_TRAINING, [f"{MODEL}/{name}" for name in _BUNDLE])


def _earlier_model(folder: AnyPath) -> list[str]:
    """Other programs call their files model/model.json too."""
    return list(marked_by(_CARD, {"format", "data_digest"}, _trained_here(folder))(folder))


REPORT_FILES = Output(
    "run",
    (REPORT, METRICS),
    (METRICS,),
    recognise=marked_by(METRICS, {"run_id", "test"}, (REPORT, METRICS)),
)
PREDICTIONS_FILE = Output(
    "evaluation", [PREDICTIONS], recognise=marked_by(METRICS, _OF_TRAINING, [PREDICTIONS])
)
MODEL_FILES = Output("training", [MODEL], (_CARD,), unfinished="", recognise=_earlier_model)
STANDING_FILE = Output(
    "refinement", [REFINEMENT], recognise=marked_by(REFINEMENT, {"trained", "next"}, [REFINEMENT])
)


def outputs_of(pipeline: str) -> list[Output]:
    return [REPORT_FILES, *(() if pipeline == "crossval" else (PREDICTIONS_FILE, MODEL_FILES))]
