"""One comparison's tests, at every level of population."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential import sample_tests
from cytovi_workflow.analyses.differential.design import designs, overall_design
from cytovi_workflow.analyses.differential.hierarchy import LEVEL, Tree, explanations
from cytovi_workflow.analyses.differential.regression import ESTIMATES, false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import POPULATION
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core.keys import CLUSTER
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.sheets.levels import Sheet

NODE = "node"
OF_PARENT = "_of_parent"


@dataclass(repr=False)
class Result:
    """The tests of one comparison, smallest p first.

    Attributes
    ----------
    abundance
        A row per `level`, `population` and `contrast`.
    state
        A row per `level`, `population`, `marker` and `contrast`.
    """

    abundance: pd.DataFrame
    state: pd.DataFrame
    comparison: Comparison
    designs: list[Design]
    overall: Design | None
    tree: Tree
    summaries: Mapping[str, Summary]
    sheet: Sheet

    def distinct(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the rows that repeat a population of the very same cells at another level."""
        kept = self.tree.nodes.loc[np.unique(self.tree.same), [LEVEL, POPULATION]]
        return table.merge(kept)

    def __repr__(self) -> str:
        said = (text for design in self.designs for text in [design.sentence, *design.notes])
        return "\n".join(dict.fromkeys(said))


def of_level(table: pd.DataFrame, level: str) -> pd.DataFrame:
    """One level's rows, with the population in a column of the level's name."""
    rows = table[table[LEVEL] == level].drop(columns=LEVEL).rename(columns={POPULATION: level})
    return (rows if level == CLUSTER else rows.drop(columns="name")).reset_index(drop=True)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def _with_rate(table: pd.DataFrame, tree: Tree, p: str) -> None:
    """Add the FDR after column `p`: over all three levels at once, and over labels on their own."""
    weights = pd.Series(tree.weight[table[NODE]], table.index)
    families = table[p].groupby(tree.is_nested[table[NODE]])
    rates = [false_discovery_rate(own, weights) for _, own in families]
    table.insert(table.columns.get_loc(p) + 1, f"fdr{p[1:]}", pd.concat(rates) if rates else np.nan)


class Tests:
    """Each method that takes a design gives its tests at all levels, by node of the tree."""

    def __init__(
        self, sheet: Sheet, comparison: Comparison, summaries: Mapping[str, Summary]
    ) -> None:
        self.comparison, self.summaries, self.tree = comparison, summaries, Tree(summaries)
        self.designs, self.overall = designs(sheet, comparison), overall_design(sheet, comparison)
        self.levels = self.tree.nodes.groupby(LEVEL, sort=False).indices

    def shares(self, design: Design) -> pd.DataFrame:
        tables = []
        for nodes in self.levels.values():
            counts = self.tree.counts[:, nodes]
            table = sample_tests.abundance(design, counts, self.tree.events).assign(node=nodes)
            if (p := sample_tests.rank_tests(design, counts, self.tree.events)) is not None:
                table["p_mannwhitney"] = p
            tables.append(table)
        return _stacked(tables)

    def shares_of_parent(self, design: Design) -> pd.DataFrame:
        tree, tables = self.tree, []
        for nodes in self.levels.values():
            if len(nodes := nodes[tree.parent[nodes] >= 0]):
                counts, totals = tree.counts[:, nodes], tree.counts[:, tree.parent[nodes]]
                table = sample_tests.abundance(design, counts, totals)
                table = table[[*ESTIMATES, *table.filter(like="percent")]]
                tables.append(table.add_suffix(OF_PARENT).assign(node=nodes))
        return _stacked(tables or [pd.DataFrame({NODE: np.zeros(0, int), f"p{OF_PARENT}": []})])

    def states(self, design: Design) -> pd.DataFrame:
        asked, tables = self.comparison, []
        for level, nodes in self.levels.items():
            summary = self.summaries[level]
            table = sample_tests.state(design, summary, asked.min_cells, asked.test_imputed)
            rows = pd.Index(summary.groups).get_indexer(table.pop(POPULATION))
            tables.append(table.assign(node=nodes[rows]))
        return _stacked(tables)

    def each_contrast(self, test: Callable[[Design], pd.DataFrame]) -> pd.DataFrame:
        return _stacked([test(design).assign(contrast=design.name) for design in self.designs])

    def distinct(self, test: Callable[[Design], pd.DataFrame]) -> pd.DataFrame:
        """All contrasts with one FDR, in which populations of the same cells count once."""

        def once(table: pd.DataFrame) -> pd.DataFrame:
            return table[table[NODE].isin(self.tree.same)].reset_index(drop=True)

        table = once(self.each_contrast(test))
        for p in table.columns.intersection(["p", "p_mannwhitney"]):
            _with_rate(table, self.tree, p)
        if self.overall is None:
            return table
        keys = list(table.columns.intersection([NODE, "marker"]))
        any_group = once(test(self.overall))[[*keys, "p"]].rename(columns={"p": "p_any_group"})
        _with_rate(any_group, self.tree, "p_any_group")
        return table.merge(any_group, "left", keys)

    def explained_by(self, table: pd.DataFrame) -> pd.Series:
        tree, found = self.tree, pd.Series("", table.index)
        by_name = {design.name: design for design in self.designs}
        for (name, _), rows in table.groupby(["contrast", tree.is_nested[table[NODE]]]):
            causes = explanations(by_name[name], tree, rows.set_index(NODE), self.comparison.fdr)
            found[rows.index] = rows[NODE].map(causes).map(tree.nodes["name"]).fillna("")
        return found

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row for every population again, with its names first."""
        nodes = self.tree.nodes[[LEVEL, POPULATION, "name"]].assign(same=self.tree.same)
        table = nodes.reset_index(names=NODE).merge(table.rename(columns={NODE: "same"}), on="same")
        first = [LEVEL, POPULATION, "name", *table.columns.intersection(["marker"]), "contrast"]
        return table[[*first, *table.columns.drop([*first, "same"])]]


def compare(sheet: Sheet, comparison: Comparison, summaries: Mapping[str, Summary]) -> Result:
    """`summaries` has each level's populations, with one row per sample of the sheet."""
    tests = Tests(sheet, comparison, summaries)
    shares = tests.distinct(tests.shares)
    shares = tests.named(shares.assign(explained_by=tests.explained_by(shares)))
    of_parent = tests.each_contrast(tests.shares_of_parent)
    if len(of_parent):
        _with_rate(of_parent, tests.tree, f"p{OF_PARENT}")
        shares["parent"] = tests.tree.nodes["parent"].to_numpy()[shares[NODE]]
        shares = shares.merge(of_parent, "left", [NODE, "contrast"])
    abundance, state = (
        table.drop(columns=NODE).sort_values("p", kind="stable", ignore_index=True)
        for table in (shares, tests.named(tests.distinct(tests.states)))
    )
    return Result(
        abundance, state, comparison, tests.designs, tests.overall, tests.tree, summaries, sheet
    )
