"""`make images` on stand-in bases, with a store of images that is the test cluster's own."""

import json
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

from infra.programs import ROOT, program
from infra.testcluster import STATE
from wildtally import __version__

STEPS, MLFLOW = f"wildtally:{__version__}", f"wildtally-mlflow:{__version__}"
PAUSE, POSTGRESQL, SEAWEEDFS = "stand-in-pause:0", "stand-in-postgresql:0", "stand-in-seaweedfs:0"
_PYTHON, _TORCH = "stand-in-python:0", "stand-in-torch:0"
_POLICY = f"--signature-policy={STATE}/policy.json"
# buildah's own limits on files and processes are more than some hosts grant.
_FLAGS = [
    *("--pull=never", "--isolation=chroot", "--network=host", _POLICY),
    *("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"),
]


def buildah() -> list[str]:
    """Its mounts are in a namespace that ends with it."""
    return [
        *("unshare", "--mount", "env", f"TMPDIR={STATE}/tmp", str(program("buildah"))),
        *(f"--root={STATE}/images", f"--runroot={STATE}/images-run", "--storage-driver=overlay"),
    ]


def build() -> None:
    (STATE / "tmp").mkdir(parents=True, exist_ok=True)
    (STATE / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    context, recipe = _context(), Path(__file__).with_name("stand-ins.Dockerfile")
    for image in {PAUSE, POSTGRESQL, SEAWEEDFS, _PYTHON, _TORCH} - set(identifiers()):
        stage = image.removeprefix("stand-in-").removesuffix(":0")
        options = ["--layers", f"--file={recipe}", f"--target={stage}", f"--tag={image}"]
        subprocess.run([*buildah(), "build", *_FLAGS, *options, context], check=True)
    variables = [
        *(f"BUILDER={shlex.join(buildah())}", f"BUILD_FLAGS={shlex.join(_FLAGS)}"),
        *(f"BASE={_TORCH}", "KEEP_TORCH=true", f"MLFLOW_BASE={_PYTHON}"),
        "WEIGHTS=resnet18.tv_in1k",
    ]
    subprocess.run(["make", "images", *variables], cwd=ROOT, check=True)


def identifiers() -> dict[str, str]:
    listed = json.loads(subprocess.check_output([*buildah(), "images", "--json"])) or []
    return {
        name.removeprefix("localhost/"): image["id"]
        for image in listed
        for name in image["names"] or []
    }


def push(image: str, target: str) -> None:
    options = ["--quiet", "--disable-compression", _POLICY]
    subprocess.run([*buildah(), "push", *options, image, target], check=True)


def _context() -> Path:
    context, draft = STATE / "context", STATE / "context.draft"
    if not context.exists():
        shutil.rmtree(draft, ignore_errors=True)
        bootstrap = ["debootstrap", "--variant=minbase", "bookworm", str(draft / "debian")]
        subprocess.run(["unshare", "--mount", *bootstrap], check=True)
        for package in draft.glob("debian/var/cache/apt/archives/*.deb"):
            package.unlink()
        for name in ("busybox", "micromamba"):
            shutil.copy(program(name), draft / name)
        shutil.copy(ssl.get_default_verify_paths().cafile, draft / "ca-certificates.crt")
        draft.rename(context)
    return context
