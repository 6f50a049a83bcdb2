import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from wildtally.cli.main import main

STORED = Path(__file__).parents[1] / "stored/format-1"


def test_the_c_locale_reads_and_prints_accents(tmp_path):
    shutil.copytree(STORED / "photos", tmp_path / "île")
    (tmp_path / "île/cassé.jpg").touch()
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", "from wildtally.cli.main import main; main()", "count"]
    arguments = [STORED / "regression", tmp_path / "île", "--out", tmp_path / "out", "--json"]
    done = subprocess.run([*command, *arguments], env=os.environ | plain, capture_output=True)
    assert b"Traceback" not in done.stderr
    assert [it["image"] for it in json.loads(done.stdout)["failures"]] == [
        f"{tmp_path}/île/cassé.jpg"
    ]


def test_windows_itself_is_told_at_once(monkeypatch, capsys):
    import wildtally.cli.display  # noqa: F401  Its libraries would look for Windows' own.

    monkeypatch.setattr("wildtally.cli.main.collect_less", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "WSL2" in capsys.readouterr().err
