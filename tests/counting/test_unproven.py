"""A model that too little data could not prove is usable, and says so wherever it counts."""

from shutil import copytree
from types import SimpleNamespace

import pytest

import wildtally
from tests.seasons.conftest import Archive
from wildtally.cli.counting import _say_totals
from wildtally.models.bundle import Bundle
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.tracking.pyfunc import CountingModel

SAID = "The model is unproven."


@pytest.fixture(scope="module")
def unproven(tiny_model):
    """The tiny survey has only four passes for validation."""
    return tiny_model("seals")


@pytest.mark.parametrize("is_proven", [False, True])
def test_a_count_says_so_and_is_complete_all_the_same(unproven, is_proven, tmp_path, capsys):
    task, bundle = unproven
    if is_proven:
        card = bundle.card.model_copy(update={"unproven": ""})
        bundle = Bundle(copytree(bundle.folder, tmp_path / "model"), card)
        bundle.describe(bundle.provenance())
    photo = task.data.samples("test")[0].files.image
    summary = wildtally.count(bundle.folder, photo, out=tmp_path / "out")
    _say_totals(summary)
    (served := CountingModel()).load_context(SimpleNamespace(artifacts={"bundle": bundle.folder}))
    places = [
        summary["unproven"],
        (tmp_path / "out/report.html").read_text(),
        capsys.readouterr().out,
        served.predict(None, [photo])["note"][0],
    ]
    assert [SAID in text for text in places] == [not is_proven] * len(places)
    assert summary["complete"]


def test_a_model_in_hand_says_so(unproven):
    task, bundle = unproven
    with pytest.warns(UserWarning, match=SAID):
        model = wildtally.load_model(bundle.folder)
    assert SAID in model.predict(task.data.samples("test")[0].files.image)["note"][0]


def test_a_season_says_so(unproven, tmp_path):
    series = (archive := Archive(tmp_path, *unproven)).run()
    assert SAID in series.remarks[0]
    assert not series.problems
    assert SAID in (archive.out / "report.html").read_text()
    assert "unproven" in archive.rows()["2023/bay"]["note"]


def test_validate_warns_of_too_few_groups_for_any_later_promotion(tmp_path):
    study = make_seal_survey(tmp_path / "seals", n_photos=48, size_px=64)

    def warnings(*overrides):
        return " ".join(wildtally.validate(study, out=tmp_path, overrides=overrides)["warnings"])

    assert "`split.val_share`" in warnings("training.epochs=5")
    assert "the gate needs" not in warnings("training.epochs=5", "split.val_share=0.6")
    # Cross-fitting holds out every group in turn.
    assert "the gate needs" not in warnings()
