import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from wildtally.cli.main import main
from wildtally.onboarding.synthetic.seals import make_seal_survey


@pytest.fixture
def wildtally(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wildtally", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_help_imports_no_heavy_library():
    script = "import sys, wildtally.cli.main; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not imported & {"numpy", "pandas", "pydantic", "torch", "mlflow", "kfp"}


def test_validate_exits_1_on_errors(wildtally, tmp_path):
    make_seal_survey(tmp_path, n_photos=8, size_px=64)
    code, out, _ = wildtally("validate", "study.yaml", "--json")
    assert (code, json.loads(out)["images"]) == (0, 8)
    next(tmp_path.glob("photos/*")).write_text("not a photo")
    code, out, _ = wildtally("validate", "study.yaml")
    assert code == 1
    assert "error: " in out
    assert Path("runs/demo-seals/validation.html").is_file()


def test_a_misspelt_setting_is_answered_before_any_pipeline_starts(wildtally, tmp_path):
    make_seal_survey(tmp_path, n_photos=4, size_px=64)
    code, _, err = wildtally("train", "study.yaml", "--set", "training.epoch=3")
    assert code == 1
    assert "did you mean `training.epochs`" in err


def test_count_finishes_the_rest_and_exits_1_when_a_photo_fails(wildtally, tiny_model, tmp_path):
    make_seal_survey(tmp_path, n_photos=4, size_px=64)
    (tmp_path / "photos" / "[red]\x1b[2J.jpg").write_text("not a photo")
    code, out, err = wildtally("count", tiny_model("seals")[1].folder, "photos", "--out", "counts")
    assert code == 1
    assert "(incomplete) in 4 images" in out
    assert "[red]" in err
    assert "\x1b" not in err


def test_score_prints_figures_or_json(wildtally):
    Path("truth.csv").write_text("image,count\na.jpg,4\nb.jpg,6\n")
    Path("guess.csv").write_text("image,count\na.jpg,5\nb.jpg,6\n")
    assert "+10.0%" in wildtally("score", "truth.csv", "guess.csv")[1]
    assert json.loads(wildtally("score", "truth.csv", "guess.csv", "--json")[1])["mae"] == 0.5


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "missing.yaml"],
        ["count", "runs/missing", "missing.jpg", "--out", "out"],
        ["score", "missing.csv", "."],
        ["observers", "one.csv", "two.csv", "--radius", "wide"],
        ["models", "rollback", "missing"],
        ["demo", "--only", "whales"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_bad_input_gets_a_message_and_no_traceback(wildtally, arguments):
    code, out, err = wildtally(*arguments)
    assert (code, out) == (1, "")
    assert err.startswith("Error: ")
