"""The cohort's tables of beads and barcodes, in which a pool counts once."""

import numpy as np
import pandas as pd

from cytovi_workflow.ingest.qc import Records
from cytovi_workflow.ingest.record import BeadTrace, Normalisation, Pool


def pools(records: Records) -> dict[str, tuple[Pool, dict[str, str]]]:
    """By file name, numbered where two share one: the pool, and its samples by barcode."""
    found: dict[str, tuple[Pool, dict[str, str]]] = {}
    for sample, record in records.items():
        if pool := record.pool:
            name, copy = pool.file, 1
            while found.setdefault(name, (pool, {}))[0] != pool:
                name = f"{pool.file} ({(copy := copy + 1)})"
            found[name][1][record.barcode] = sample
    return found


def yield_table(records: Records) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = []
    for name, (pool, samples) in pools(records).items():
        own = [(c.name, samples.get(c.name, ""), c.events, np.exp(c.cutoff)) for c in pool.barcodes]
        own.append(("unassigned", "", pool.events - sum(c.events for c in pool.barcodes), np.nan))
        rows += [(name, *row, 100 * row[2] / pool.events) for row in own]
    columns = ["file", "barcode", "sample", "events", "cutoff", "percent_of_pool"]
    return pd.DataFrame(rows, columns=columns)


def bead_traces(records: Records) -> dict[str, tuple[Normalisation, BeadTrace]]:
    """By sample, or by pool."""
    files = {one: name for name, (_, own) in pools(records).items() for one in own.values()}
    return {
        files.get(sample, sample): (record.normalisation, record.beads)
        for sample, record in records.items()
        if record.beads
    }


def bead_table(records: Records) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "file": name,
            "kind": plan.beads,
            "beads": trace.beads,
            "level": np.median(trace.before),
            "lowest": min(trace.before),
            "highest": max(trace.before),
            "level_after": np.median(trace.after),
            "normalised": "yes" if plan.level else f"no: {plan.reason}",
        }
        for name, (plan, trace) in bead_traces(records).items()
    )
