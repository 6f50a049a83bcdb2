"""Does a user's work with an earlier release, and packs all that it stored.

    PYTHONPATH=THAT_RELEASE/src python tests/stored/make_project.py RELEASE

It imports the modules of the release that it runs with, under the names that they had then.
"""

import csv
import json
import lzma
import os
import shutil
import sys
import tarfile
from fnmatch import fnmatch
from pathlib import Path

FLIGHTS = ("2024/bay/a", "2025/bay/a", "2025/cape/a")
TINY_NETWORK = "model: {encoder: test_resnet, pretrained: false}\n"
# Large, and either never read again or made again when missing.
LEFT_OUT = (
    "./.wildtally/logs/*",
    "./.wildtally/cache/pixels/*",
    "./.wildtally/cache/assessments/*",
    "./.wildtally/artifacts/*/figures/*",
    "./.wildtally/artifacts/*/report.html",
    "./*/run/report.html",
)


def recount(folder, counts):
    with (folder / "recount.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with (folder / "recount.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({**row, "count": counts(row["image"])} for row in rows)


def work():
    """In the current folder. Returns what each command answered."""
    from wildtally.surveys.synthetic.albatrosses import make_albatross_survey
    from wildtally.surveys.synthetic.seals import make_seal_survey

    import wildtally

    answers = {}
    seals = make_seal_survey(Path("seals"), n_photos=64, size_px=64)
    with seals.open("a") as study:
        study.write(f"{TINY_NETWORK}training: {{epochs: 25}}\nseason: {{quiet_minutes: 0}}\n")
        study.write('surveys: "archive/{season}/{site}/{survey}/*.jpg"\n')
    with Path("seals/new-survey-truth.csv").open() as file:
        truth = {Path(row["image"]).stem: row["count"] for row in csv.DictReader(file)}
    for number, photo in enumerate(sorted(Path("seals/new-survey").iterdir())):
        (flight := Path("seals/archive", FLIGHTS[number % 3])).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, flight)

    def seals_in(image):
        return next(count for name, count in truth.items() if name in image)

    answers["seals/run"] = wildtally.train(seals, out="seals/run")
    answers["seals/counts"] = wildtally.count("demo-seals", "seals/new-survey", out="seals/counts")
    wildtally.audit_plan("seals/counts", n=6, seed=1)
    recount(Path("seals/counts"), seals_in)
    answers["seals/counts/audit"] = wildtally.audit_estimate("seals/counts")
    wildtally.season(seals, out="seals/season")
    audited = min(Path("seals/season/counts").glob("*/[!.]*"))
    wildtally.audit_plan(audited, n=4, seed=1)
    recount(audited, seals_in)
    answers["seals/season"] = wildtally.season(seals, out="seals/season")

    # Enough birds to check a faster precision. Only a small new survey is kept of the imagery.
    birds = make_albatross_survey(Path("albatrosses"), n_islands=8)
    with birds.open("a") as study:
        study.write(f"{TINY_NETWORK}training: {{epochs: 6}}\nsplit: {{val_share: 0.45}}\n")
    answers["albatrosses/run"] = wildtally.train(birds, out="albatrosses/run")
    for path in Path("albatrosses").iterdir():
        if path.name not in ("run", "study.yaml"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    make_albatross_survey(Path("small"), n_islands=1, size_px=256)
    shutil.move("small/new-survey", "albatrosses")
    shutil.rmtree("small")
    scenes, out = "albatrosses/new-survey/scenes.csv", Path("albatrosses/counts")
    answers[str(out)] = wildtally.count("demo-albatrosses", scenes, out=out)
    wildtally.audit_plan(out, n=5, seed=1, tile_px=64)
    recount(out, lambda name: sum(Path(name).name.encode()) % 5)
    answers[f"{out}/audit"] = wildtally.audit_estimate(out)
    return answers


def pack(project, archive):
    """One large dictionary stores a model's copies once."""

    def anonymous(member):
        if any(fnmatch(member.name, pattern) for pattern in LEFT_OUT):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    filters = [{"id": lzma.FILTER_LZMA2, "preset": 9}]
    with lzma.open(archive, "w", filters=filters) as file, tarfile.open(None, "w", file) as packed:
        packed.add(project, ".", filter=anonymous)


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name(f"{sys.argv[1]}.tar.xz")
    (project := Path("/tmp/wildtally-stored", sys.argv[1])).mkdir(parents=True)
    os.chdir(project)
    os.environ["WILDTALLY_PRECISION"] = "fp32"
    Path("answers.json").write_text(json.dumps(work(), indent=1))
    pack(project, archive)
