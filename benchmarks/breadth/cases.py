"""What is timed. Each case yields its commands in order; one without a title only prepares.

`data` holds the inputs and `out` takes the results, both on a disk or both in S3. `work` is on a
disk. A case begins with a new workspace, so nothing is remembered from another.
"""

import sys
from pathlib import Path

from benchmarks.breadth.calls import MODELS

WILDTALLY = Path(sys.executable).with_name("wildtally")
CALL = (sys.executable, "-m", "benchmarks.breadth.calls")


def init(data, out, work):
    yield "init", WILDTALLY, "init", data + "/photos", "--out", out


def validate(data, out, work):
    command = WILDTALLY, "validate", data + "/counts.yaml", "--out", out
    yield "validate", *command
    yield "validate, again", *command


def count(data, out, work):
    yield "count", WILDTALLY, "count", MODELS / "regression", data + "/photos", "--out", out
    yield "audit plan", WILDTALLY, "audit", "plan", out, "-n", "30"
    yield "", *CALL, "fill_in", out
    yield "audit estimate", WILDTALLY, "audit", "estimate", out


def detect(data, out, work):
    model = MODELS / "detection"
    yield "count, a detector", WILDTALLY, "count", model, data + "/photos", "--out", out
    yield "export", WILDTALLY, "export", out, "--format", "dotdotgoose"


def python(data, out, work):
    yield "count, in Python", *CALL, "python_count", data + "/photos", out


def pyfunc(data, out, work):
    yield "pyfunc", *CALL, "pyfunc", data + "/images.csv"


def score(data, out, work):
    points = data + "/ana.csv", data + "/ben.csv"
    yield "score, points", WILDTALLY, "score", *points, "--radius", "4 px"


def observers(data, out, work):
    points = [f"{data}/{name}.csv" for name in ("ana", "ben", "cai")]
    yield "observers", WILDTALLY, "observers", *points, "--radius", "4 px", "--out", out


def models(data, out, work):
    yield "models list", WILDTALLY, "models", "list"


def season(data, out, work):
    command = WILDTALLY, "season", data + "/season.yaml", "--out", out
    yield "season", *command
    yield "season, with nothing new", *command


def digests(data, out, work):
    """What a season's plan does with new files. The second time shows the start-up alone."""
    yield "", *CALL, "write_large_files", out
    yield "digests of 500 MB", *CALL, "digest_files", out
    yield "digests, remembered", *CALL, "digest_files", out


def refine(data, out, work):
    sheets = f"refinement.folder={out}/sheets"
    yield (
        "refine, a sheet",
        WILDTALLY,
        "refine",
        data + "/noisy.yaml",
        "--out",
        out,
        "--set",
        sheets,
    )


def steps(data, out, work):
    """Those of `train` on the study with points, with a stored detector in place of the fit."""
    yield "train's validate, points", *CALL, "validate_step", data + "/points.yaml", work
    yield "train's split", *CALL, "split_step", work
    yield "train's evaluate", *CALL, "evaluate_step", work, "detection"
    yield "", *CALL, "register_step", work, "detection"
    yield "train's gate", *CALL, "gate_step", work, "detection"


_CASES = (init, validate, count, detect, python, pyfunc, score, observers, models, season, refine)
CASES = {case.__name__: case for case in (*_CASES, digests, steps)}
NEED_A_CHAMPION = (pyfunc, models, season, refine)
