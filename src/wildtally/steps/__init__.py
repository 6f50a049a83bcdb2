"""What the pipelines' components call."""

import logging

from wildtally.storage.processes import collect_less

collect_less()

# kfp turns on every library's INFO messages, which would bury a step's own in its pod's log.
for _library in ("botocore", "great_expectations"):
    logging.getLogger(_library).setLevel(logging.WARNING)
