"""CPU seconds that each of the launcher's shortcuts saves a job: `launch_speed.py [STEP...]`.

The last line is what a local run saves by importing its default steps in one process.
"""

import resource
import statistics
import subprocess
import sys

from cytovi_workflow.pipeline.forking import SHARED_STEPS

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
    imports = [PAUSED.format(step=step) for step in SHARED_STEPS]
    apart = sum(cpu_seconds(code + LEAVE) for code in imports)
    together = cpu_seconds("; ".join(imports) + LEAVE)
    print(f"{len(imports)} steps: {apart:.1f} s in a process each, {together:.1f} s in one")
