"""Times every command that does not train, at several sizes, and then two fixed goals.

python -m benchmarks.breadth FOLDER [--images 11000 110000] [--s3] [--only count tiles overhead]

FOLDER keeps the inputs for the next run. Seconds on the clock need a quiet machine.
"""

import argparse
import csv
import json
import os
import secrets
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.breadth.cases import CALL, CASES, NEED_A_CHAMPION, WILDTALLY
from benchmarks.counting.timing import timed
from infra.programs import free_port
from infra.services.s3 import S3

PROBE = Path(__file__).with_name("probe")


def prepare(folder, name, *target):
    # In a process of its own, since a command's peak memory starts from its parent's.
    timed(sys.executable, "-m", "benchmarks.breadth.inputs", folder, name, *target)
    return target[0] if target else str(folder / name)


@contextmanager
def workspace(folder):
    shutil.rmtree(work := folder / "work", ignore_errors=True)
    work.mkdir()
    os.environ.update(WILDTALLY_HOME=str(work / "home"), STEP_COSTS=str(work / "steps.jsonl"))
    yield work
    shutil.rmtree(work)


def show(title, *command):
    """Returns the command's cost, and that of each step if it ran a pipeline."""
    (noted := Path(os.environ["STEP_COSTS"])).write_text("")
    timing, steps = timed(*command), list(map(json.loads, noted.read_text().splitlines()))
    if title:
        print(f"  {title}: {timing}")
    for step in steps:
        print("    {step}: {seconds:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:,.0f} MB".format(**step))
    return timing, steps


def run_cases(folder, cases, n_images, *, in_s3):
    print(f"{n_images:,} images, {'in S3' if in_s3 else 'on a disk'}")
    data = prepare(folder, str(n_images), *[f"s3://breadth/{n_images}"] * in_s3)
    for case in cases:
        with workspace(folder) as work:
            out = f"s3://breadth/results/{secrets.token_hex(4)}" if in_s3 else str(work / "out")
            if case in NEED_A_CHAMPION:
                timed(*CALL, "make_champion")
            for title, *command in case(data, out, str(work)):
                show(title, *command)


def tiles(folder):
    study = prepare(folder, "tiles") + "/counts.yaml"
    print("11,000 tiles of 500 × 500 px (the goal is 60 s)")
    with workspace(folder) as work:
        show("validate", WILDTALLY, "validate", study, "--out", work / "out")


def overhead(folder):
    study = prepare(folder, "tiny") + "/study.yaml"
    print("A tiny study (the goal is 20 s beside the epochs)")
    with workspace(folder) as work:
        whole, steps = show("train", WILDTALLY, "train", study, "--out", work / "out")
        with (work / "out/model/history.csv").open() as history:
            epochs_s = sum(float(epoch["seconds"]) for epoch in csv.DictReader(history))
    fit = next(step for step in steps if step["step"] == "fit")
    print(f"  Less the epochs: {whole.seconds - epochs_s:.1f} s")
    print(
        f"  Less all of the step that fits: {whole.seconds - fit['seconds']:.1f} s, "
        f"{whole.cpu_s - fit['cpu_s']:.1f} s of CPU"
    )


def main():
    goals = {goal.__name__: goal for goal in (tiles, overhead)}
    parser = argparse.ArgumentParser("python -m benchmarks.breadth", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", nargs="+", type=int, default=[11_000, 110_000])
    parser.add_argument("--s3", action="store_true", help="from SeaweedFS, on loopback")
    parser.add_argument("--only", nargs="+", choices=[*CASES, *goals], default=[*CASES, *goals])
    arguments = parser.parse_args()
    (folder := arguments.folder.absolute()).mkdir(parents=True, exist_ok=True)
    for name in list(os.environ):
        if name.startswith(("AWS_", "MLFLOW_TRACKING_", "WILDTALLY_")):
            del os.environ[name]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PROBE), os.getenv("PYTHONPATH")]))
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        if arguments.s3:
            server = stack.enter_context(S3(folder / "s3", free_port(), secrets.token_hex(16)))
            os.environ.update(server.environment())
        if cases := [CASES[name] for name in arguments.only if name in CASES]:
            for n_images in arguments.images:
                run_cases(folder, cases, n_images, in_s3=arguments.s3)
    for name in arguments.only:
        if name in goals and not arguments.s3:
            goals[name](folder)


main()
