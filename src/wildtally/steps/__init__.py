"""What the pipelines' components call."""

import logging

from wildtally.kubeflow.pods import in_pod
from wildtally.storage.processes import collect_less
from wildtally.storage.threads import share_cores

collect_less()
if in_pod():
    # Torch and BLAS would start a thread for each of the node's cores, whatever the pod's limit.
    share_cores(1)

# kfp turns on every library's INFO messages, which would bury a step's own in its pod's log.
for _library in ("botocore", "great_expectations"):
    logging.getLogger(_library).setLevel(logging.WARNING)
