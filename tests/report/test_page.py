import base64
import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cytovi_workflow.report import page
from cytovi_workflow.report.contents import INDEX, Contents, Item, MethodsText
from cytovi_workflow.report.embedding import fair_shares
from cytovi_workflow.report.explorer import explorer_data
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.summary import Summary, read_sections
from report_cells import made_cells
from running import REPOSITORY, run_workflow


def test_shares_keep_to_the_budget_and_never_cut_a_small_wish_for_a_large_one():
    rng = np.random.default_rng(0)
    for _ in range(200):
        wanted, budget = rng.integers(0, 1000, rng.integers(1, 20)), int(rng.integers(8000))
        shares = np.array(fair_shares(wanted.tolist(), budget))
        assert (shares <= wanted).all() and shares.sum() == min(budget, wanted.sum())
        assert (shares[shares < wanted] >= shares.max() - 1).all()


def test_citations_are_numbered_once_in_order_of_use():
    methods = [("One.", ["A", "B"]), ("Two.", []), ("Three.", ["C", "A"]), ("One.", ["A", "B"])]
    text, references = page.cited([MethodsText(text=t, references=r) for t, r in methods])
    assert (text, references) == ("One [1, 2]. Two. Three [1, 3].", ["A", "B", "C"])


def test_the_page_stays_under_20_mb_whatever_the_sections_hold(tmp_path):
    rng, folders = np.random.default_rng(0), [tmp_path / str(n) for n in range(12)]
    noise = Image.fromarray(rng.integers(256, size=(1200, 1200, 3), dtype=np.uint8))
    noise.save(tmp_path / "noise.png", dpi=(150, 150), compress_level=0)
    with Section(tmp_path, "Wide") as section:
        section.table("noise", pd.DataFrame(rng.random((1500, 60))), "Wide.")
    for folder in folders:
        folder.mkdir()
        for name in ["figure.png", "figure.pdf", "figure.tsv", "table.tsv"]:
            (folder / name).symlink_to(tmp_path / f"noise.{name[-3:].replace('pdf', 'png')}")
        items = [Item(kind=k, name=k, caption="", rows=1500) for k in ("figure", "table")]
        (folder / INDEX).write_text(Contents(title="Noise", items=items).model_dump_json())
    cells = made_cells(samples=200, batches=50, markers=350, events=100, gaps=300)
    explorer = explorer_data(cells, 10**6, page.EXPLORER_BUDGET, 0)
    html = page.render(
        REPOSITORY / "workflow/report/page.html", "", read_sections(folders), explorer, {}
    )
    assert len(html.encode()) < 20_000_000
    assert html.count("<img ") == 12 and "too large for this page" in html
    assert len(explorer["markers"]) == 350 and explorer["cells"] > 4500


def test_the_demos_page_starts_with_its_findings_and_holds_every_file(demo):
    html = (demo / "results/report.html").read_text()
    summary = Summary(read_sections(path.parent for path in demo.glob(f"results/*/*/{INDEX}")))
    first = html[html.index('id="summary"') : html.index('id="populations"')]
    for expected in ["24 samples", "simulated", summary.verdict, 'class="hit"']:
        assert expected in first
    assert any(re.match(r"disease: .* CD8 T.* donors.*, FDR", text) for text in summary.findings)
    held = dict(re.findall('download="(.*?)" data-file="(.*?)"', html))
    for path in (demo / "results/figures").glob("*/*.[pt][ds][fv]"):
        packed = held[f"{path.parent.name}_{path.name}"]
        assert gzip.decompress(base64.b64decode(packed)) == path.read_bytes()


def test_snakemakes_own_report_holds_the_page_and_the_figures(demo, tmp_path):
    run_workflow(demo, "--report", tmp_path / "report.zip")
    names = [Path(name).name for name in zipfile.ZipFile(tmp_path / "report.zip").namelist()]
    assert names.count("report.html") == 2
    assert {path.name for path in (demo / "results/figures").glob("*/*.pdf")} <= set(names)
