"""On PYTHONPATH, this has each step of a local pipeline note what it cost as it exits."""

import atexit
import json
import os
import resource
import sys
import time

STARTED = [time.perf_counter()]


def note_start(event, arguments):
    """A step's process may have been forked, and have loaded its libraries, ahead of its turn."""
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("executor_main.py"):
        STARTED.append(time.perf_counter())


def note_cost():
    if "--function_to_execute" not in sys.argv:
        return
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cost = {
        "step": sys.argv[sys.argv.index("--function_to_execute") + 1],
        "seconds": time.perf_counter() - STARTED[-1],
        "cpu_s": sum(usage.ru_utime + usage.ru_stime for usage in (own, children)),
        "peak_mb": own.ru_maxrss / 1e3,
    }
    with open(os.environ["STEP_COSTS"], "a") as costs:  # noqa: PTH123
        print(json.dumps(cost), file=costs)


if "wildtally.kubeflow.runner" in sys.orig_argv:
    sys.addaudithook(note_start)
    atexit.register(note_cost)
