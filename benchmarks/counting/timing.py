"""What a whole command costs, with the processes that it waits for."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_s: float
    peak_mb: float
    printed: str

    @property
    def last_number(self):
        return float(self.printed.split()[-1])

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu_s:.1f} s of CPU, {self.peak_mb:,.0f} MB"


def timed(*command):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(errors.read())
        return Timing(
            seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, output.read()
        )
