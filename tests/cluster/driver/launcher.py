"""In a step's pod, in place of Kubeflow's launcher: fetch the inputs, run, and store the outputs.

python3 launcher.py EXECUTOR_INPUT RESULT_KEY COMMAND...
"""

import json
import subprocess
import sys
from pathlib import Path

import boto3

BUCKET = "mlpipeline"
# Where kfp looks for what a minio:// address names.
LOCAL = Path("/minio", BUCKET)


def keys(side):
    for named in side.get("artifacts", {}).values():
        for artifact in named["artifacts"]:
            yield artifact["uri"].removeprefix(f"minio://{BUCKET}/")


def launch(given, result_key, command):
    bucket = boto3.resource("s3").Bucket(BUCKET)
    for key in keys(given["inputs"]):
        for stored in bucket.objects.filter(Prefix=key):
            if f"{stored.key}/".startswith(f"{key}/"):
                (LOCAL / stored.key).parent.mkdir(parents=True, exist_ok=True)
                bucket.download_file(stored.key, LOCAL / stored.key)
    for key in keys(given["outputs"]):
        (LOCAL / key).parent.mkdir(parents=True, exist_ok=True)

    if status := subprocess.run(command, check=False).returncode:
        return status

    # As in Kubeflow, empty folders and files' times and modes are lost.
    for key in keys(given["outputs"]):
        for path in filter(Path.is_file, [LOCAL / key, *(LOCAL / key).rglob("*")]):
            bucket.upload_file(path, str(path.relative_to(LOCAL)))
    result = json.loads(Path(given["outputs"]["outputFile"]).read_text())
    result["written"] = {
        name: Path(parameter["outputFile"]).read_text()
        for name, parameter in given["outputs"]["parameters"].items()
        if name not in result.get("parameterValues", {})
    }
    bucket.put_object(Key=result_key, Body=json.dumps(result))
    return 0


if __name__ == "__main__":
    sys.exit(launch(json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:]))
