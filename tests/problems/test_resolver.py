"""One resolver serves the API and the workflow, for every kind of function."""

from dataclasses import dataclass

import numpy as np
import pytest

import deatlas
from deatlas import DeatlasError
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.cec import CEC2022
from deatlas.problems.options import FunctionEntry
from deatlas.problems.problem import Suite
from deatlas.problems.registry import (
    SUITES,
    parse_function_name,
    parse_reference,
    sort_function_names,
)
from deatlas.problems.resolver import count_functions, resolve_functions, resolve_problems


def create_entries(*names):
    return [FunctionEntry(name=name) for name in names]


@dataclass(frozen=True)
class ShiftedSpheres(Suite):
    has_instances = True

    def list_dims(self, number):
        return [3, 8]

    def build_instance_spec(self, number, dim, instance):
        def evaluate(x):
            return number + np.sum((x - 1 / instance) ** 2)

        return self._build_spec(number, dim, instance, evaluate, f_min=float(number))


@pytest.mark.parametrize(
    "reference", ["bbob:10", "BBOB:f10", "bbob-f10", "cec2022:5", "sphere", "ackley_nd"]
)
def test_the_api_and_the_workflow_resolve_the_same_problem(reference):
    (from_api,) = resolve_problems(reference, [10])
    (from_workflow,) = resolve_problems(create_entries(reference), [10])
    assert (from_api.name, from_api.fingerprint) == (from_workflow.name, from_workflow.fingerprint)


def test_a_list_mixes_suites_with_the_catalogue_and_omits_duplicates():
    entries = create_entries("cec2022:5", "sphere", "bbob:f3", "bbob:3")
    problems = resolve_problems(entries, [10, 20])
    assert [(item.spec.suite, item.spec.number, item.dim) for item in problems] == [
        (suite, number, dim)
        for suite, number in [(CEC2022, 5), (None, 0), (BBOB, 3)]
        for dim in (10, 20)
    ]


def test_a_suite_name_expands_to_all_its_functions():
    specs = resolve_functions(create_entries("bbob"))
    assert [spec.name for spec in specs] == [f"bbob-f{number}" for number in range(1, 25)]


def test_names_and_references_round_trip():
    for suite in SUITES.values():
        for number in suite.numbers[:30]:
            assert parse_function_name(suite.format_name(number)) == (suite, number)
            assert parse_reference(suite.format_reference(number)) == (suite, number)
    assert parse_function_name("mine-f1") is parse_reference("my.py:f1") is None


def test_only_a_suite_with_instances_varies_by_seed():
    bbob, cec = resolve_problems(create_entries("bbob:1", "cec2022:1"), [10])
    fixed = deatlas.problem("bbob:1", dim=10, instance=7)
    assert [item.select_instance(4).spec.instance for item in (bbob, cec, fixed)] == [5, 1, 7]
    assert [item.get_instance_number(4) for item in (bbob, cec, fixed)] == [5, 1, 7]


def test_a_suite_needs_only_a_subclass_and_an_entry_in_the_registry(monkeypatch):
    monkeypatch.setitem(SUITES, "spheres", ShiftedSpheres("spheres", 2, half_width=4.0))
    problem = deatlas.problem("spheres:2", dim=3, instance=2)
    assert (problem.name, problem([0.5] * 3), problem.f_min) == ("spheres-f2", 2, 2)
    assert problem.bounds.tolist() == [[-4, 4]] * 3
    assert [spec.round_dim(7) for spec in resolve_functions(create_entries("spheres"))] == [8, 8]
    with pytest.raises(DeatlasError, match=r"spheres-f1 is defined for D in \[3, 8\], got 4"):
        deatlas.problem("spheres:1", dim=4)


@pytest.mark.parametrize("name", ["bbob", "bbob:1", "cec2022:1"])
def test_an_entry_cannot_override_the_bounds_of_a_suite(name):
    with pytest.raises(DeatlasError, match=f"bounds cannot be set for '{name}'"):
        resolve_problems([FunctionEntry(name=name, bounds=(0, 1))], [10])


def test_the_fingerprint_of_a_suite_instance_is_that_of_stored_runs():
    assert deatlas.problem("bbob:3", dim=3, instance=2).fingerprint == "ad5e12d4efb9ce17"
    assert deatlas.problem("cec2022:5", dim=10).fingerprint == "65c00a748c475818"


@pytest.mark.parametrize(
    "selection", ["bbob:9-11", ["bbob-f9", "BBOB:f9-f11"], create_entries("bbob:9-11")]
)
def test_a_range_includes_both_ends(selection):
    assert [item.name for item in resolve_problems(selection, [2])] == [
        "bbob-f9",
        "bbob-f10",
        "bbob-f11",
    ]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("bbob:5-1", "1 <= FIRST <= LAST <= 24, got 'bbob:5-1'"),
        ("bbob:0-3", "1 <= FIRST"),
        ("bbob:1-99999999999999", "LAST <= 24"),
        ("bbob:1,2", "a number or a range"),
        ("spheres", "limit of 100,000 functions; select a range"),
        ("spheres:1-999999999", "limit of 100,000 functions"),
        ([], "at least one function"),
        (["bbob:1", 3], "must be callable, got 3"),
    ],
)
def test_an_invalid_selection_is_rejected_before_expansion(monkeypatch, selection, message):
    monkeypatch.setitem(SUITES, "spheres", ShiftedSpheres("spheres", 2**31, half_width=4.0))
    with pytest.raises(DeatlasError, match=message):
        resolve_problems(selection, [3])


def test_ranges_are_counted_without_expansion():
    assert count_functions(["bbob", "cec2022:2-4", "sphere", len]) == 29


def test_callables_of_one_name_require_a_dict():
    functions = {"square": lambda x, y: x * x + y * y, "quartic": lambda x, y: x**4 + y**4}
    problems = resolve_problems(functions, [2], bounds=(-3, 3))
    assert {item.name: item([1, 2]) for item in problems} == {"square": 5, "quartic": 17}
    with pytest.raises(DeatlasError, match="two different functions are called <lambda>"):
        resolve_problems(list(functions.values()), [2], bounds=(-3, 3))


@pytest.mark.parametrize("call", [deatlas.problem, deatlas.classify, deatlas.tune])
@pytest.mark.parametrize("selection", ["bbob", "bbob:1-2", ["sphere"]])
def test_calls_of_one_function_reject_a_selection(call, selection):
    with pytest.raises(DeatlasError, match="must be a single function"):
        call(selection)


def test_names_sort_by_number():
    expected = ["ackley", "bbob-f1", "bbob-f2", "bbob-f10", "cec2022-f1"]
    assert sort_function_names(sorted(expected, reverse=True)) == expected


def test_a_file_stands_for_its_decorated_functions(tmp_path):
    decorator = "@deatlas.function(bounds=(-1, 1))"
    (path := tmp_path / "my.py").write_text(
        f"import deatlas\ndef square(x): return x * x\n{decorator}\ndef b(x, y): return square(x)\n"
        f"{decorator}\ndef a(x, y): return abs(y)\n"
    )
    for selection in (str(path), create_entries(str(path))):
        assert [spec.name for spec in resolve_functions(selection)] == ["b", "a"]
    with pytest.raises(DeatlasError, match="name the function too"):
        deatlas.problem(str(path))
