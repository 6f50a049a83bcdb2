import pandas as pd
import pytest

from wildtally.counting.folder import ModelRecord
from wildtally.counting.uncertainty import read_uncertainty


def count_folder(folder, scores=None, **columns):
    pd.DataFrame(columns).to_csv(folder / "counts.csv", index=False)
    if scores is not None:
        points = pd.DataFrame(scores, columns=["image", "score"])
        points.to_csv(folder / "detections.csv", index=False)
    return folder


def ranked(folder):
    return [path[-1] for path in read_uncertainty(folder).sort_values(ascending=False).index]


@pytest.mark.parametrize("threshold", [0.4, None])
def test_a_few_borderline_detections_outrank_many_sure_ones(threshold, tmp_path):
    scores = [*[("a", 0.9)] * 9, ("a", 0.55), ("b", 0.41), ("b", 0.45)]
    ModelRecord(threshold=threshold).save(tmp_path)
    count_folder(tmp_path, scores, image=[*"abcd"], count=[10, 2, 0, None])
    assert ranked(tmp_path) == ["b", "a", "c"]


def test_an_empty_image_of_unfamiliar_ground_is_doubtful(tmp_path):
    count_folder(tmp_path, [], image=[*"ab"], count=[0, 0], drift_share=[None, 1])
    assert read_uncertainty(tmp_path).tolist() == [0, 1]


def test_a_regressor_doubts_crowds_and_half_animals(tmp_path):
    assert ranked(count_folder(tmp_path, image=[*"abcd"], count=[0, 0.5, 1, 30])) == [*"dbca"]
