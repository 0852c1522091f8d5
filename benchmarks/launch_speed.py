"""CPU seconds that each of the launcher's shortcuts saves a job: `launch_speed.py [STEP...]`."""

import resource
import statistics
import subprocess
import sys

LOAD = "import cytovi_workflow.pipeline.steps.{step}"
PAUSED = "from cytovi_workflow.pipeline.launch import import_step; import_step('{step}')"
LEAVE = "; import os; os._exit(0)"
WAYS = {
    "neither": LOAD,
    "no collector": PAUSED,
    "no unloading": LOAD + LEAVE,
    "both": PAUSED + LEAVE,
}
REPEATS = 3


def cpu_seconds(code: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    print("step", *WAYS, sep="\t")
    for step in sys.argv[1:] or ["ingest", "overview", "train"]:
        rounds = [
            [cpu_seconds(way.format(step=step)) for way in WAYS.values()] for _ in range(REPEATS)
        ]
        print(
            step,
            *(f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)),
            sep="\t",
        )
