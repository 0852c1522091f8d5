"""The populations of all levels as one tree, and what their nesting means for the tests."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import POPULATION, abundance
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER, LINEAGE, UNASSIGNED
from cytovi_workflow.populations.summary import Summary

LEVEL = "level"
NESTED = [LINEAGE, CELL_TYPE, CLUSTER]
UNNAMED_WEIGHT = 0.25
"""Of a cluster in the false discovery rate, beside 1 for a named population. Fine clusters are
many, and would otherwise drown the few cell types."""
MOST_CANDIDATES = 4


class Tree:
    """One row of `nodes`, and one column of `counts`, per population of any level."""

    def __init__(self, summaries: Mapping[str, Summary]) -> None:
        parts = [
            pd.DataFrame(
                {LEVEL: level, POPULATION: one.groups, "name": one.names, "parent": one.parents}
            )
            for level, one in summaries.items()
        ]
        self.nodes = nodes = pd.concat(parts, ignore_index=True)
        self.counts = np.column_stack([one.counts for one in summaries.values()])
        self.events = next(iter(summaries.values())).events
        above = {fine: coarse for coarse, fine in pairwise(filter(summaries.__contains__, NESTED))}
        index = pd.MultiIndex.from_frame(nodes[[LEVEL, POPULATION]])
        self.parent = index.get_indexer(
            list(
                zip(nodes[LEVEL].map(lambda one: above.get(one, "")), nodes["parent"], strict=True)
            )
        )
        """Per node, its parent's row, or -1."""
        self.is_nested = nodes[LEVEL].isin(NESTED).to_numpy()
        self.same = self._representatives()
        """Per node, the row that is tested for all the nodes with the very same cells."""
        is_named = (nodes[LEVEL] != CLUSTER) & (nodes[POPULATION] != UNASSIGNED)
        self.weight = np.where(is_named | ~self.is_nested, 1, UNNAMED_WEIGHT)

    def _representatives(self) -> np.ndarray:
        same = np.arange(len(self.nodes))
        for child, parent in enumerate(self.parent):
            if parent >= 0 and np.array_equal(self.counts[:, child], self.counts[:, parent]):
                # A cell type stands for both its lineage and its cluster.
                is_type = self.nodes[LEVEL][child] == CELL_TYPE
                same[parent if is_type else child] = child if is_type else parent
        return same

    def ancestors(self, node: int) -> list[int]:
        parent = self.parent[node]
        return [parent, *self.ancestors(parent)] if parent >= 0 else []

    def without(self, node: int, others: np.ndarray) -> np.ndarray:
        """The counts of `others`, less the cells that they share with `node`."""
        holds = np.isin(others, self.ancestors(node))
        is_inside = [node == other or node in self.ancestors(other) for other in others]
        return (self.counts[:, others] - self.counts[:, [node]] * holds) * ~np.array(is_inside)


def explanations(design: Design, tree: Tree, tests: pd.DataFrame, fdr: float) -> dict[int, int]:
    """The changes that one other population's change explains: by node, that population's node.

    `tests` is one contrast's, by node. A change is explained if, among the cells outside the other
    population, it loses half its size and no longer passes the FDR, or turns round.
    """
    called = tests[tests["fdr"] <= fdr]
    if len(called) < 2:
        return {}
    share = tree.counts[:, called.index].sum(axis=0) / tree.events.sum()
    shift = called["effect"].abs() * share * (1 - share) * tree.weight[called.index]
    explained = {}
    for node in shift.nlargest(MOST_CANDIDATES).index:
        others = tests.index.to_numpy()
        again = abundance(design, tree.without(node, others), tree.events - tree.counts[:, node])
        rate = false_discovery_rate(again["p"], pd.Series(tree.weight[others]))
        again = again.assign(fdr=rate).set_axis(others).loc[called.index]
        remaining = again["effect"] / called["effect"]
        is_gone = (remaining < 0) | ((remaining < 0.5) & (again["fdr"] > fdr))
        is_opposite = called["effect"] * called["effect"][node] < 0
        lineages = [one for one in tree.ancestors(node) if tree.nodes[LEVEL][one] == LINEAGE]
        explained[node] = called.index[is_gone & (is_opposite | called.index.isin(lineages))]
    # Where each of two changes would explain the other, the data cannot say which is the cause.
    causes = [node for node in explained if not any(node in some for some in explained.values())]
    best = max(causes, key=lambda node: len(explained[node]), default=None)
    return {} if best is None else dict.fromkeys(explained[best], best)
