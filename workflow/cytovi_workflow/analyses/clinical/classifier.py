"""A shallow decision tree on the read-outs, scored on donors that it has not seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.tree import DecisionTreeClassifier

from cytovi_workflow.analyses.clinical.readouts import NOT_MEASURED
from cytovi_workflow.config.analyses import Outcome

REPEATS = 20


@dataclass
class Classified:
    tree: DecisionTreeClassifier
    """Fitted on every sample with a known outcome."""
    scores: pd.DataFrame
    predictions: pd.DataFrame


def features_of(readouts: pd.DataFrame) -> pd.DataFrame:
    """Samples by read-outs of one method. Where undetectable, share and log ratio are 0."""
    rows = readouts[readouts["status"] != NOT_MEASURED].fillna({"share": 0})
    table = rows.pivot(index="sample", columns="population", values=["share", "log2_ratio"])
    table.columns = [f"{population}: {quantity}" for quantity, population in table.columns]
    return table.dropna(axis=1, how="all").fillna(0)


def _donor_weights(patients: pd.DataFrame) -> np.ndarray:
    """A donor counts once per outcome, however many samples they gave."""
    return 1 / patients.groupby(["donor", "positive"])["donor"].transform("size").to_numpy()


def _fit(
    features: pd.DataFrame, patients: pd.DataFrame, depth: int, seed: int
) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(max_depth=depth, class_weight="balanced", random_state=seed)
    return tree.fit(features.loc[patients.index], patients["positive"], _donor_weights(patients))


def _probability(tree: DecisionTreeClassifier, features: pd.DataFrame) -> pd.Series:
    return pd.Series(tree.predict_proba(features) @ tree.classes_, features.index)


def _score(name: str, patients: pd.DataFrame, repeats: list[pd.Series]) -> dict[str, object]:
    """A label such as 'CLL' gives away its donor's outcome, so only the other donors count."""
    others = patients[~patients["donor"].isin(patients["donor"][patients["is_labelled"]])]
    if others["positive"].nunique() == 2:
        patients = others
    weights = _donor_weights(patients)
    aucs = [
        roc_auc_score(patients["positive"], repeat[patients.index], sample_weight=weights)
        for repeat in repeats
    ]
    return {
        "evaluation": name,
        "auc": np.mean(aucs),
        "auc_min": min(aucs),
        "auc_max": max(aucs),
        "samples": len(patients),
        "donors": patients["donor"].nunique(),
        "labelled_samples": int(patients["is_labelled"].sum()),
    }


def _held_out(
    features: pd.DataFrame, known: pd.DataFrame, settings: Outcome, seed: int
) -> pd.Series:
    fewest = known.groupby("positive")["donor"].nunique().min()
    folds = StratifiedGroupKFold(min(settings.folds, fewest), shuffle=True, random_state=seed)
    return pd.concat(
        _probability(
            _fit(features, known.iloc[train], settings.depth, seed), features.loc[known.index[test]]
        )
        for train, test in folds.split(known, known["positive"], known["donor"])
        if len(test)
    )


def classify(
    features: pd.DataFrame, patients: pd.DataFrame, settings: Outcome, seed: int
) -> Classified | None:
    """Both tables are indexed by sample. None if either outcome has under 2 donors."""
    patients = patients[patients.index.isin(features.index)]
    known = patients.dropna(subset="positive").astype({"positive": bool})
    if (known.groupby("positive")["donor"].nunique() >= 2).sum() < 2:
        return None
    repeats = [_held_out(features, known, settings, seed + repeat) for repeat in range(REPEATS)]
    scores = [_score("cross-validation", known, repeats)]
    tree = _fit(features, known, settings.depth, seed)
    held_out = pd.concat(repeats, axis=1).mean(axis=1)
    predictions = patients[["donor", "outcome"]].assign(
        probability=held_out.combine_first(_probability(tree, features))
    )
    train, test = (known[known["part"] == part] for part in ("train", "test"))
    if len(train) and test["positive"].nunique() == 2:
        tested = _probability(_fit(features, train, settings.depth, seed), features.loc[test.index])
        scores.append(_score("test", test, [tested]))
        predictions["probability_test"] = tested
    return Classified(tree, pd.DataFrame(scores), predictions.reset_index())
