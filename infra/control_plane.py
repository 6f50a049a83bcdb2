"""A real Kubernetes control plane on loopback. It has no node, so Pods are admitted and wait."""

import json
import os
import secrets
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from infra.programs import Server, ServerError, answers, free_port, program


class Part(Server):
    def __init__(self, folder: Path, options: Sequence[str], is_ready: Callable[[], bool]) -> None:
        super().__init__(folder)
        self._command, self._is_ready = [str(program(folder.name)), *options], is_ready

    def command(self) -> list[str]:
        return self._command

    def is_ready(self) -> bool:
        return self._is_ready()


class ControlPlane:
    """`address` is one of this machine's, at which pods reach the API server if there is a node."""

    def __init__(self, folder: Path, address: str = "127.0.0.1") -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder = folder = folder.resolve()
        self.kubeconfig = folder / "kubeconfig"
        self.certificate = folder / "certificates" / "apiserver.crt"
        port, etcd_port = free_port(), free_port()
        self.url = f"https://{address}:{port}"
        etcd, peer = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{free_port()}"
        key = folder / "accounts.key"
        self._write_credentials(key)
        etcd_options = [
            *("--data-dir=data", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        ]
        api_options = [
            *(f"--etcd-servers={etcd}", f"--bind-address={address}", f"--secure-port={port}"),
            *(f"--advertise-address={address}", "--endpoint-reconciler-type=none"),
            *(f"--cert-dir={self.certificate.parent}", f"--token-auth-file={folder}/tokens.csv"),
            *("--authorization-mode=RBAC", f"--service-account-issuer={self.url}"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-cluster-ip-range=10.96.0.0/16",
        ]
        controller_options = [
            *(f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"),
            *(f"--service-account-private-key-file={key}", f"--root-ca-file={self.certificate}"),
            f"--flex-volume-plugin-dir={folder}/volume-plugins",
        ]
        self._parts = [
            Part(folder / "etcd", etcd_options, lambda: answers(etcd_port, "/health")),
            Part(folder / "kube-apiserver", api_options, lambda: self._has("--raw=/readyz")),
            Part(folder / "kube-controller-manager", controller_options, self._has_controllers),
        ]

    def start(self) -> None:
        with ExitStack() as undo:
            undo.callback(self.stop)
            for part in self._parts:
                part.start()
            undo.pop_all()

    def stop(self) -> None:
        # Its state is thrown away, and the API server would spend a minute on open watches.
        for part in reversed(self._parts):
            part.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def environment(self) -> dict[str, str]:
        """With these, kubectl and helm see this cluster and nothing of the user's."""
        homes = {f"HELM_{it}_HOME": str(self.folder / "helm") for it in ("CACHE", "CONFIG", "DATA")}
        cache = str(self.folder / "cache")
        return {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": cache, **homes}

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._run("kubectl", arguments, stdin)

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._run("helm", arguments, stdin)

    def _run(self, name: str, arguments: Sequence[str | Path], stdin: str) -> str:
        done = subprocess.run(
            [program(name), *arguments],
            env={"PATH": os.environ["PATH"], **self.environment()},
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise ServerError(f"{name} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _has(self, *what: str) -> bool:
        try:
            self.kubectl("get", "--request-timeout=5s", *what)
        except ServerError:
            return False
        return True

    def _has_controllers(self) -> bool:
        return self._has("serviceaccount/default")

    def _write_credentials(self, key: Path) -> None:
        program("kubectl")
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        key.write_bytes(private.private_bytes(pem, form, serialization.NoEncryption()))
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        configuration = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(configuration))


if __name__ == "__main__":
    import signal
    import tempfile
    from contextlib import suppress

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        ControlPlane(Path(scratch)) as plane,
    ):
        print(f"export KUBECONFIG={plane.kubeconfig}  # until Ctrl-C", flush=True)
        signal.pause()
