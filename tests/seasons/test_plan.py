from dataclasses import replace
from pathlib import Path

from wildtally.models.bundle import Bundle, PrecisionCheck
from wildtally.seasons.plan import FixedModel


def test_asking_for_fp32_counts_again_only_with_a_model_that_had_a_choice(monkeypatch):
    plain = Bundle.load(Path(__file__).parents[1] / "stored/format-1/regression")
    checks = {"precision_checks": (PrecisionCheck.model_construct(),)}
    checked = replace(plain, card=plain.card.model_copy(update=checks))
    before = [FixedModel.of(bundle, "").key for bundle in (plain, checked)]
    monkeypatch.setenv("WILDTALLY_PRECISION", "fp32")
    assert FixedModel.of(plain, "").key == before[0]
    assert FixedModel.of(checked, "").key != before[1]
