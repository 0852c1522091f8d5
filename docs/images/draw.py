"""Draw the manual's pictures: `python docs/images/draw.py RESULTS`.

report.png shows the melanoma cohort of Krieg et al., as distributed with iMUBAC, and the comparison
`response: {column: condition, test: R, reference: NR}`. RESULTS is that run's results folder.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def draw_report(results: Path) -> None:
    window = ["--window-size=1440,905", "--force-device-scale-factor=1.5", "--hide-scrollbars"]
    picture = [f"--screenshot={HERE.resolve() / 'report.png'}", "--virtual-time-budget=5000"]
    page = (results / "report.html").resolve().as_uri()
    subprocess.run(["chromium", "--headless", "--no-sandbox", *window, *picture, page], check=True)


def draw_rules() -> None:
    graph = subprocess.check_output([sys.executable, "-m", "snakemake", "--rulegraph"], text=True)
    # One colour for all rules, and no edge that a longer path implies.
    graph = re.sub(r'color = "[^"]*",', "", graph)
    reduced = subprocess.check_output(["tred"], input=graph, text=True)
    options = ["-Tpng", "-Gdpi=80", "-Granksep=0.25", "-Ncolor=#0072B2", "-Nheight=0.3"]
    subprocess.run(["dot", *options, "-o", HERE / "dag.png"], input=reduced, text=True, check=True)


if __name__ == "__main__":
    draw_report(Path(sys.argv[1] if sys.argv[1:] else "results"))
    draw_rules()
