"""What turns a control plane into a cluster: runtime, kubelet, scheduler, Services and DNS."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from string import Template

from infra.control_plane import ControlPlane, Part
from infra.programs import ServerError, answers
from infra.testcluster import ADDRESS, INSIDE_VARIABLE, STATE, images, loading


@contextmanager
def running_cluster(folder: Path) -> Iterator[ControlPlane]:
    """Each program logs to `folder`/NAME/log."""
    if not os.environ.get(INSIDE_VARIABLE):
        raise ServerError("a node would change this machine: start it with `make test-cluster`")
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(folder, ADDRESS))
        settings = _write_settings(folder / "settings", plane)

        def start(name: str, port: int, path: str, *options: str) -> None:
            part = Part(folder / name, options, lambda: answers(port, path))
            stack.callback(part.kill)
            part.start()

        access = f"--kubeconfig={plane.kubeconfig}"
        start("containerd", 1338, "/v1/metrics", f"--config={settings}/containerd.toml")
        loading.load_images()
        start(
            *("kubelet", 10248, "/healthz", access, f"--config={settings}/kubelet.yaml"),
            *(
                f"--hostname-override={ADDRESS}",
                f"--node-ip={ADDRESS}",
                f"--root-dir={folder}/node",
            ),
        )
        start("kube-proxy", 10256, "/healthz", f"--config={settings}/kube-proxy.yaml")
        start("coredns", 8181, "/ready", f"-conf={settings}/Corefile")
        scheduler = Part(
            folder / "kube-scheduler",
            [access, "--secure-port=0", "--leader-elect=false"],
            lambda: True,
        )
        stack.callback(scheduler.kill)
        scheduler.start()
        plane.kubectl("wait", f"node/{ADDRESS}", "--for=create", "--timeout=2m")
        plane.kubectl("wait", f"node/{ADDRESS}", "--for=condition=Ready", "--timeout=2m")
        yield plane


def add_disk(plane: ControlPlane, name: str) -> None:
    """A volume that one claim can bind."""
    path = plane.folder / "disks" / name
    path.mkdir(parents=True)
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [ADDRESS]}
    spec = {
        "capacity": {"storage": "100Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(path)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
    plane.kubectl("create", "--filename=-", stdin=json.dumps({**volume, "spec": spec}))


def _write_settings(folder: Path, plane: ControlPlane) -> Path:
    values = {"address": ADDRESS, "state": STATE, "pause": images.PAUSE, "socket": loading.SOCKET}
    folder.mkdir()
    for template in Path(__file__).with_name("settings").iterdir():
        text = Template(template.read_text())
        (folder / template.name).write_text(
            text.substitute(values, settings=folder, kubeconfig=plane.kubeconfig)
        )
    return folder
