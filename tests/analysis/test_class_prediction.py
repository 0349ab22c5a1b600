"""The cross-validated model on features whose relation to the classes is known."""

import numpy as np
import pytest
from scipy.stats import beta

from deatlas.analysis.class_prediction import cross_validate_classifier, describe_unsuitable_classes


def test_the_model_finds_the_informative_feature_despite_missing_values():
    labels = np.repeat(["robust", "sensitive"], [15, 5])
    features = np.random.default_rng(0).random((20, 4))
    features[:, 1] += 10 * (labels == "robust")
    features[:3, 0], features[:, 3] = (np.inf, -1e300, np.nan), np.nan
    scores = cross_validate_classifier(features, labels)
    assert scores.predictions.tolist() == labels.tolist()
    assert scores.importances.argmax() == 1
    assert scores.table["baseline"].tolist() == [0.75, 0.5]
    expected = [1, beta.ppf(0.025, 20.5, 0.5), 1]
    assert scores.table.loc["accuracy"].iloc[:3].tolist() == pytest.approx(expected, abs=0.01)


def test_noise_does_not_beat_the_baseline_although_a_forest_can_memorize_it():
    features, labels = np.random.default_rng(0).random((60, 15)), np.arange(60) % 3
    scores = cross_validate_classifier(features, labels)
    assert (scores.table["low"] < scores.table["baseline"]).all()
    assert scores.table.loc["accuracy", "value"] == np.mean(scores.predictions == labels)


@pytest.mark.parametrize(("sizes", "reason"), [([30, 0], "one class"), ([26, 4], "smallest has 4")])
def test_a_small_class_gives_a_reason_and_no_scores(sizes, reason):
    labels = np.repeat([True, False], sizes)
    assert cross_validate_classifier(np.zeros((30, 2)), labels) is None
    assert reason in describe_unsuitable_classes(labels)
