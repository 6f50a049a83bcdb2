import numpy as np
import pytest

from wildtally.labelling.curve import Round, Truth, score_rounds

ANIMALS = np.arange(20.0).reshape(10, 2) * 10
TRUTH = {str(number): Truth(ANIMALS, 2, group=str(number)) for number in range(8)}


def finding(counts, *, crops):
    found = {str(number): ANIMALS[:count].tolist() for number, count in enumerate(counts)}
    return Round(model="", labels="", crops=crops, threshold=0.5, found=found)


def test_the_score_is_of_the_crops_that_are_both_labelled_and_scanned():
    score = score_rounds([finding([10, 5, 0], crops=5)], TRUTH)
    assert (score.crops, score.animals, score.total_bias) == (3, 30, -0.5)
    assert score.f1 == pytest.approx(2 * 15 / 45)
    assert score.interval[0] < score.f1 < score.interval[1]


def test_too_few_animals_give_no_score():
    assert score_rounds([finding([10], crops=5)], TRUTH) is None
    assert score_rounds([], TRUTH) is None


@pytest.mark.parametrize(
    ("earlier", "crops", "flat_since"),
    [
        ([8] * 8, 20, 20),
        ([6, 7] * 4, 20, None),
        ([8] * 8, 35, None),
        ([8] * 4, 20, None),
        ([10, 10, 10, 10, 10, 10, 2, 2], 20, None),
    ],
    ids=["no gain", "a gain", "too few more labels", "too few animals", "too noisy"],
)
def test_labels_have_stopped_helping_only_on_good_evidence(earlier, crops, flat_since):
    rounds = [finding(earlier, crops=crops), finding([8] * 8, crops=40)]
    assert score_rounds(rounds, TRUTH).flat_since == flat_since
