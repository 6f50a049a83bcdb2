"""From buildah's store to the node's, with no registry between them."""

import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from infra.testcluster import STATE, images

SOCKET = "/run/containerd/containerd.sock"
_BLOBS = STATE / "containerd" / "io.containerd.content.v1.content" / "blobs" / "sha256"


def load_images() -> None:
    with TemporaryDirectory(dir=STATE / "tmp") as scratch:
        archive = Path(scratch, "pause.tar")
        images.push(images.PAUSE, f"docker-archive:{archive}:{images.PAUSE}")
        _ctr("import", archive)
        # Only from that kind of archive does containerd complete a short name as the kubelet does.
        names = _ctr("list", "--quiet").split()
        (completed,) = [name for name in names if name.endswith(f"/library/{images.PAUSE}")]
        prefix = completed.removesuffix(images.PAUSE)
        for image in (images.POSTGRESQL, images.SEAWEEDFS, images.MLFLOW, images.STEPS):
            _load_new_layers(image, prefix + image, Path(scratch, image.replace(":", "-")))


def _load_new_layers(image: str, name: str, folder: Path) -> None:
    """After a change to the code, this moves a few megabytes of the image's gigabytes."""
    layout, archive = folder / "layout", folder / "image.tar"
    (layout / "blobs" / "sha256").mkdir(parents=True)
    for blob in _BLOBS.iterdir():
        (layout / "blobs" / "sha256" / blob.name).symlink_to(blob)
    images.push(image, f"oci:{layout}:{name}")
    with tarfile.open(archive, "w") as tar:
        tar.add(layout, ".", filter=lambda member: None if member.issym() else member)
    _ctr("import", archive)


def _ctr(*arguments: str | Path) -> str:
    command = ["ctr", f"--address={SOCKET}", "--namespace=k8s.io", "images", *arguments]
    return subprocess.check_output(command, text=True)
