"""The embedding against scikit-learn's PCA, and the names in its figure."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from deatlas.analysis.embedding import embed_profiles
from deatlas.reporting.embedding_plot import draw_embedding


def test_the_embedding_equals_pca_of_the_standardized_profiles():
    profiles = np.random.default_rng(0).random((30, 12))
    profiles[:, 0] = 1
    embedding, pca = embed_profiles(profiles), PCA(2)
    expected = pca.fit_transform(scale(profiles))
    assert np.abs(embedding.coordinates) == pytest.approx(np.abs(expected))
    assert embedding.explained_variance == pytest.approx(pca.explained_variance_ratio_)


@pytest.mark.parametrize("cell_count", [1, 5])
def test_profiles_on_a_line_have_one_component_that_increases_with_their_mean(cell_count):
    embedding = embed_profiles(np.outer([0.1, 0.9, 0.4], np.ones(cell_count)))
    assert embedding.coordinates[:, 0].argsort().tolist() == [0, 2, 1]
    assert not embedding.coordinates[:, 1].any()
    assert embedding.explained_variance == pytest.approx([1, 0])


@pytest.mark.parametrize("profiles", [np.eye(2), np.full((9, 4), 0.1), np.zeros((9, 4))])
def test_two_functions_or_equal_profiles_have_no_embedding(profiles):
    assert embed_profiles(profiles) is None


def test_the_names_of_coincident_functions_do_not_overlap():
    profiles, names = np.repeat(np.eye(3), 4, axis=0), [f"function_{i}" for i in range(12)]
    axes = Figure((7, 4)).add_subplot()
    draw_embedding(axes, embed_profiles(profiles), names, ["a"] * 4 + ["b"] * 8)
    assert [text.get_text() for text in axes.texts] == names
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["a (4)", "b (8)"]
