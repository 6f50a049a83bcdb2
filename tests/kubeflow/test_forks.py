import subprocess
import sys

from wildtally.kubeflow.runner import _FOR_EVERY_STEP

STEP = """
import atexit, os, signal, sys, colorsys
colorsys.runs = getattr(colorsys, "runs", 0) + 1
atexit.register(print, sys.argv[1], colorsys.runs, os.environ["EVERY"], os.environ.get("OWN"))
if sys.argv[1] == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit({"fine": 0, "refused": 1}[sys.argv[1]])
"""
RUNNER = """
from wildtally.kubeflow.forks import Forks
with Forks(["colorsys"], {"EVERY": "step"}) as forks:
    forks.start(["decimal"]).dismiss()
    for way in ("refused", "killed", "crashed", "fine"):
        own = {"OWN": "mine"} if way == "refused" else {}
        print(forks.start().run("step", [way], own), flush=True)
"""


def python(code, folder=None):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True
    )


def test_each_step_has_a_process_of_its_own_and_fails_alone(tmp_path):
    (tmp_path / "step.py").write_text(STEP)
    ran = python(RUNNER, tmp_path)
    assert ran.stdout.splitlines() == [
        *("refused 1 step mine", "False"),
        "False",
        *("crashed 1 step None", "False"),
        *("fine 1 step None", "True"),
    ]
    assert "KeyError: 'crashed'" in ran.stderr


def test_what_is_loaded_before_a_fork_starts_no_thread_and_brings_no_torch():
    code = f"import sys, threading, {', '.join(_FOR_EVERY_STEP)}\n"
    code += "print(threading.active_count(), 'torch' in sys.modules)"
    assert python(code).stdout.split() == ["1", "False"]
