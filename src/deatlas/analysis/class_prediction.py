"""How well a model of all landscape features predicts the class of a held-out function."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MIN_CLASS_SIZE = _FOLD_COUNT = 5
_TREE_COUNT = 100
_POSTERIOR_DRAW_COUNT = 10_000
MODEL_DESCRIPTION = (
    f"a random forest of {_TREE_COUNT} trees with balanced class weights, in stratified "
    f"{_FOLD_COUNT}-fold cross-validation over the functions"
)


@dataclass(frozen=True, eq=False)
class ClassifierScores:
    table: pd.DataFrame
    """The rows `accuracy` and `balanced_accuracy`, with `value`, `low`, `high` and `baseline`.

    The interval is 95%. The baseline is the score of always predicting the largest class.
    """
    predictions: np.ndarray
    """Each function's label, from the model that was trained without its fold."""
    importances: np.ndarray
    """Each feature's fraction of the decrease in Gini impurity, as the mean over the folds."""


def describe_unsuitable_classes(labels: np.ndarray) -> str | None:
    """Return why `labels` cannot be cross-validated, or None if they can."""
    counts = np.unique_counts(labels).counts
    if len(counts) < 2:
        return "all functions are in one class"
    if counts.min() < MIN_CLASS_SIZE:
        return (
            f"cross-validation needs {MIN_CLASS_SIZE} functions in each class, and the smallest "
            f"has {counts.min()}"
        )
    return None


def cross_validate_classifier(features: np.ndarray, labels: np.ndarray) -> ClassifierScores | None:
    """Cross-validate a random forest; return its accuracies, predictions and importances.

    It predicts `labels[function]` from `features[function, feature]`. See `MODEL_DESCRIPTION`.

    Non-finite features count as missing. The result is None if `describe_unsuitable_classes`
    gives a reason.
    """
    if describe_unsuitable_classes(labels):
        return None
    # Imported here, because it takes a second.
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold

    classes, class_indices = np.unique(labels, return_inverse=True)
    # The trees work in single precision.
    features = np.where(np.abs(features) < np.finfo(np.float32).max, features, np.nan)
    predicted_indices, importances = np.empty_like(class_indices), []
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    for train, test in folds.split(features, class_indices):
        forest = RandomForestClassifier(_TREE_COUNT, class_weight="balanced", random_state=0)
        forest.fit(features[train], class_indices[train])
        predicted_indices[test] = forest.predict(features[test])
        importances.append(forest.feature_importances_)
    table = _score_predictions(class_indices, predicted_indices == class_indices)
    return ClassifierScores(table, classes[predicted_indices], np.mean(importances, axis=0))


def _score_predictions(class_indices: np.ndarray, is_correct: np.ndarray) -> pd.DataFrame:
    """Tabulate accuracy and balanced accuracy, with Jeffreys intervals and baselines.

    A bootstrap would give an interval of zero width for a few functions that are all correct.
    """
    sizes, correct_counts = np.bincount(class_indices), np.bincount(class_indices, is_correct)
    rng, rows = np.random.default_rng(0), {}
    for name, successes, trials, baseline in (
        ("accuracy", correct_counts.sum(keepdims=True), sizes.sum(), sizes.max() / sizes.sum()),
        ("balanced_accuracy", correct_counts, sizes, 1 / len(sizes)),
    ):
        shape = (_POSTERIOR_DRAW_COUNT, len(successes))
        draws = rng.beta(successes + 0.5, trials - successes + 0.5, shape).mean(axis=1)
        value, (low, high) = np.mean(successes / trials), np.quantile(draws, [0.025, 0.975])
        rows[name] = (value, min(low, value), max(high, value), baseline)
    return pd.DataFrame.from_dict(rows, "index", columns=["value", "low", "high", "baseline"])
