import signal
from pathlib import Path

from infra.programs import Server, answers, free_port, program


class S3(Server):
    """SeaweedFS."""

    # Asked politely, its parts wait half a minute for each other. What it accepted is written.
    stop_signal = signal.SIGKILL

    def __init__(self, folder: Path, port: int, secret_key: str) -> None:
        super().__init__(folder)
        self.port, self._secret_key, self._weed = port, secret_key, program("weed")
        self.url = f"http://127.0.0.1:{port}"
        inner = ("master", "volume", "filer")
        names = [*(f"{it}.port" for it in inner), *(f"{it}.port.grpc" for it in (*inner, "s3"))]
        # Its parts know each other by their ports, so these are kept with the data.
        if not (options := self.folder / "ports").exists():
            options.write_text("".join(f"-{name}={free_port()}\n" for name in names))
        self._inner_ports = options.read_text().split()

    def command(self) -> list[str | Path]:
        return [
            *(self._weed, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1"),
            *("-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024"),
            *("-volume.max=100000", "-volume.preStopSeconds=0", *self._inner_ports),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-s3.iam=false"),
        ]

    def variables(self) -> dict[str, str]:
        return self.environment()

    def is_ready(self) -> bool:
        return answers(self.port, "/healthz")

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "wildtally",
            "AWS_SECRET_ACCESS_KEY": self._secret_key,
        }
