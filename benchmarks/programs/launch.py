"""Run Python with these arguments, then print its time and the peak memory of its largest process."""

import json
import os
import resource
import subprocess
import sys
import time

if os.environ.get("BENCHMARK_ONE_CORE"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
started = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
seconds, peak = (
    time.perf_counter() - started,
    resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,
)
print(json.dumps({"seconds": seconds, "peak_mb": peak * 1024 / 1e6}))
