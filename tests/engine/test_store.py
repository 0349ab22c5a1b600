"""The store: only what is missing is computed, and no corrupt shard is read."""

import json
import shutil
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pyarrow.parquet as pq
import pytest

from deatlas.engine import runner, store
from deatlas.engine.grid import Grid
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment, Task
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.registry import METHODS, OPTIMIZER_IDS
from deatlas.utils.errors import DeatlasError, MismatchError

COMPUTED_SEEDS = []


class Counting(Optimizer):
    """Makes one run for each seed, and records the seed."""

    offset: int = 0
    modules: ClassVar = ()

    def choose_seed_count(self, coordinates_per_run, cell_count):
        return 3

    def get_grid_kernel(self):
        return self._run_grid

    def _run_grid(self, problem, stopping, seeds, axes):
        COMPUTED_SEEDS.extend(seeds)
        best = np.add(seeds, self.offset + problem.height)
        return {"seed": list(seeds), "best": best, "trace": [[np.nan] * s for s in seeds]}


@pytest.fixture(autouse=True)
def clear_computed_seeds():
    COMPUTED_SEEDS.clear()


class Extended(Counting):
    """`Counting` in a later release, which has one more setting."""

    rule: str = "clip"

    def compute_id(self, budget):
        return "Counting"


def create_task(offset=0, code="a", problem="x", definition="f", height=0, optimizer=None):
    function = SimpleNamespace(is_bundled=True, suite=None)
    problem = SimpleNamespace(
        varies_by_seed=False,
        name="../a b",
        dim=2,
        fingerprint=problem,
        height=height,
        spec=function,
    )
    task = Task(problem, Grid(optimizer or Counting(offset=offset)))
    vars(task).update(code_fingerprint=code, definition_fingerprint=definition)
    return task


def compute_and_read(stored_task, seeds, directory):
    compute_missing_runs(Experiment((stored_task,), seeds), Store(directory))
    return read_run_table(stored_task, seeds, Store(directory))


def compute_and_read_seeds(stored_task, seeds, directory):
    return compute_and_read(stored_task, seeds, directory)["seed"].to_pylist()


def test_any_order_of_requests_computes_each_seed_once(tmp_path):
    rng, single_task = np.random.default_rng(0), create_task()
    for _ in range(25):
        start = int(rng.integers(60))
        seeds = range(start, start + int(rng.integers(1, 12)))
        assert compute_and_read_seeds(single_task, seeds, tmp_path) == list(seeds)
    assert len(COMPUTED_SEEDS) == len(set(COMPUTED_SEEDS))


def test_restoring_a_setting_reuses_its_runs(tmp_path):
    counts = [
        compute_missing_runs(Experiment((create_task(n),), range(4)), Store(tmp_path))
        for n in (0, 1, 0)
    ]
    assert counts == [4, 4, 0]


def test_stores_merge_by_copying(tmp_path):
    compute_and_read_seeds(create_task(), range(6), tmp_path / "here")
    compute_and_read_seeds(create_task(), range(4, 9), tmp_path / "there")
    shutil.copytree(tmp_path / "there", tmp_path / "here", dirs_exist_ok=True)
    COMPUTED_SEEDS.clear()
    assert compute_and_read_seeds(create_task(), range(9), tmp_path / "here") == list(range(9))
    assert not COMPUTED_SEEDS


@pytest.mark.parametrize(
    "corrupt", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + bytes([b[40] ^ 1]) + b[41:]]
)
def test_a_corrupt_shard_is_quarantined_and_recomputed(tmp_path, monkeypatch, corrupt):
    monkeypatch.setattr(runner, "_SHARD_BYTES", 0)
    expected = compute_and_read(create_task(), range(9), tmp_path)
    (shard,) = tmp_path.glob("*/*/3-5-*.parquet")
    shard.write_bytes(corrupt(shard.read_bytes()))
    COMPUTED_SEEDS.clear()
    assert str(compute_and_read(create_task(), range(9), tmp_path).to_pydict()) == str(
        expected.to_pydict()
    )
    assert COMPUTED_SEEDS == [3, 4, 5]
    assert shard.with_suffix(".damaged").exists()


def test_a_shard_has_metadata_and_a_later_format_is_rejected(tmp_path, monkeypatch):
    compute_and_read_seeds(create_task(7), range(2), tmp_path)
    (shard,) = tmp_path.glob("*/*/*.parquet")
    record = json.loads(pq.read_schema(shard).metadata[b"deatlas"])
    assert (record["format"], record["settings"]["offset"]) == (3, 7)
    assert record["versions"]["numpy"] == np.__version__
    monkeypatch.setattr(store, "FORMAT_VERSION", 0)
    with pytest.raises(DeatlasError, match="upgrade deatlas"):
        compute_and_read_seeds(create_task(7), range(2), tmp_path)


@pytest.mark.parametrize(
    ("change", "expected_seeds"),
    [
        ({"code": "b"}, [1]),
        ({"code": "b", "problem": "compiled otherwise"}, [1]),
        ({"code": "b", "height": 1}, [1, 1, 2, 3]),
        ({"code": "b", "offset": 1}, [1, 2, 3]),
        ({"problem": "edited", "definition": "g"}, [1, 2, 3]),
        ({"code": "b", "problem": "edited", "definition": "g"}, [1, 2, 3]),
        ({"code": "b", "definition": "the same program from other source"}, [1]),
        ({"code": "b", "optimizer": Extended()}, [1]),
        ({"code": "b", "optimizer": Extended(rule="reflect")}, [1, 2, 3]),
    ],
)
def test_runs_of_other_code_are_reused_if_one_seed_agrees(tmp_path, change, expected_seeds):
    compute_and_read(create_task(), range(1, 4), tmp_path)
    COMPUTED_SEEDS.clear()
    for _ in range(2):
        runs = compute_and_read(create_task(**change), range(1, 4), tmp_path)
    shift = change.get("height", 0) + change.get("offset", 0)
    assert (COMPUTED_SEEDS, runs["best"].to_pylist()) == (
        expected_seeds,
        [1 + shift, 2 + shift, 3 + shift],
    )


def test_runs_under_a_setting_that_no_longer_exists_are_not_reused(tmp_path, capsys):
    compute_and_read(create_task(optimizer=Extended()), range(3), tmp_path)
    assert (
        compute_missing_runs(Experiment((create_task(code="b"),), range(3)), Store(tmp_path)) == 3
    )
    assert "no longer has its settings rule" in capsys.readouterr().err


def test_each_optimizer_keeps_the_id_that_releases_stored(monkeypatch):
    released_ids = {
        **{"auto": "Auto", "de": "DifferentialEvolution", "pso": "Pso", "l-shade": "LShade"},
        **{"cma-es": "CmaEs", "l-srtde": "LSrtde", "l-aede": "Aede", "ap-wgnn": "ApWgnn"},
        **{"egl": "Egl", "nelder-mead": "NelderMead", "bfgs": "Bfgs", "ipop-cma-es": "IpopCmaEs"},
        **{"pymoo-pso": "ParticleSwarm", "pymoo-ga": "GeneticAlgorithm"},
    }
    monkeypatch.setattr(Optimizer, "compute_id", lambda *_: "the new name of the class")
    for name, expected_id in released_ids.items():
        optimizer_class = METHODS[name][0]
        assert create_task(optimizer=optimizer_class()).method == expected_id
    assert OPTIMIZER_IDS.keys() == {optimizer_class for optimizer_class, _ in METHODS.values()}
    assert len(set(OPTIMIZER_IDS.values())) == len(OPTIMIZER_IDS)


def test_a_mismatch_discards_the_unfinished_shard_and_keeps_finished_ones(tmp_path, monkeypatch):
    compute_and_read(create_task(), range(3), tmp_path)
    run_seeds, mismatches = Counting._run_grid, [MismatchError("wrong value", (0.0,))]

    def run_with_mismatch(self, problem, stopping, seeds, axes):
        columns = run_seeds(self, problem, stopping, seeds, axes)
        if mismatches and 6 in seeds:
            raise mismatches.pop()
        return columns | {"best": columns["best"] - 100 * len(mismatches)}

    monkeypatch.setattr(Counting, "_run_grid", run_with_mismatch)
    COMPUTED_SEEDS.clear()
    assert compute_and_read(create_task(), range(9), tmp_path)["best"].to_pylist() == list(range(9))
    assert COMPUTED_SEEDS == 2 * [3, 4, 5, 6, 7, 8]


def test_a_mismatch_during_the_one_seed_check_does_not_reject_stored_runs(tmp_path, monkeypatch):
    compute_and_read(create_task(), range(3), tmp_path)
    run_seeds, mismatches = Counting._run_grid, [MismatchError("wrong value", (0.0,))]

    def run_with_mismatch(*arguments):
        if mismatches:
            raise mismatches.pop()
        return run_seeds(*arguments)

    monkeypatch.setattr(Counting, "_run_grid", run_with_mismatch)
    assert (
        compute_missing_runs(Experiment((create_task(code="b"),), range(3)), Store(tmp_path)) == 0
    )
    assert not mismatches


def test_reading_computes_nothing(tmp_path):
    with pytest.raises(DeatlasError, match="are missing"):
        read_run_table(create_task(), range(2), Store(tmp_path))
