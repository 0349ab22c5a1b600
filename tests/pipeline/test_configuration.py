"""Configurations from files and from the command line, valid and invalid."""

import json
import re
import subprocess
from contextlib import nullcontext

import pytest
import yaml
from workflow_runs import TINY_CONFIG, build_snakemake_command, run_deatlas, run_snakemake

from deatlas.cli import main
from deatlas.pipeline.config import Config, drop_unspecified_defaults
from deatlas.pipeline.config_validation import validate_config_file
from deatlas.pipeline.targets import find_requested_studies, reject_unused_settings
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import BUNDLE_DIRECTORY
from deatlas.utils.validation import validate


def test_the_default_file_holds_every_default():
    defaults = yaml.safe_load((BUNDLE_DIRECTORY / "workflow/config.yaml").read_text())
    assert defaults.keys() == set(Config.list_valid_keys())
    assert validate(Config, defaults).grid == Config().grid
    for name in Config.model_fields:
        value = getattr(Config(), name)
        assert getattr(validate(Config, defaults), name) == value
        assert isinstance(defaults[name], dict) == hasattr(value, "model_dump")
        assert not isinstance(defaults[name], dict) or defaults[name].keys() == dict(value).keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cr: [0.5, 1.1]", "cr should be less than or equal to 1, got 1.1"),
        ("population: 3", "population should be greater than or equal to 4"),
        ("dims: 6", "D = 6 is not a multiple of .*'s tile of 4"),
        ("dims: 16, 32", "dims should be a number, got '16, 32'"),
        ("dims: []", "dims should hold at least one value"),
        ("seeds: yes", "seeds should be a number"),
        ("seeds: 2.5", "seeds should be a valid integer"),
        ("seed: 4", "unknown setting 'seed' .did you mean 'seeds'"),
        ("analysis: {resample: 5}", "analysis: unknown setting 'resample'"),
        ("functions: [sphere, akley]", "unknown function 'akley'"),
        ("functions: [sphere, {name: sphere, bounds: [0, 1]}]", "two different functions"),
        ("functions: [{name: all, bounds: [0, 1]}]", "bounds cannot be set for 'all'"),
        ("populaton: 8", "did you mean 'population'"),
        ("ties: yes", "ties should be 'reject' or 'accept'"),
        ("threshold: .nan", "threshold should be a finite number"),
    ],
)
def test_a_bad_setting_is_named(text, message):
    with pytest.raises(DeatlasError, match=message):
        _ = validate(Config, yaml.safe_load(text)).studies["taxonomy"].jobs


def test_the_workflow_rejects_a_bad_setting_before_any_work(tmp_path):
    output = run_snakemake(tmp_path, {"cr": 2}, check=False)
    assert "cr should be less than or equal to 1" in output and "Traceback" not in output
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_a_file_from_windows_plans_the_same_jobs_as_a_clean_one(tmp_path):
    def plan_jobs(content):
        (tmp_path / "my.yaml").write_bytes(content)
        return run_deatlas(tmp_path, "--summary", "--configfile", "my.yaml").split("output_file")[1]

    text = "threshold: 1e-2\r\nbudget: 1e3\r\ndims: 16\r\nfunctions: sphere\r\nF: 0.30\r\n"
    clean = "threshold: 0.01\nbudget: 1000\ndims: [16]\nfunctions: [sphere]\nF: [0.3]\n"
    summary = plan_jobs(text.encode("utf-8-sig"))
    assert "sphere.0" in summary
    assert sorted(summary.split()) == sorted(plan_jobs(clean.encode()).split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seeds: 2\ndims:\N{NO-BREAK SPACE}[4]\n", "line 2: .*no-break space .U.00A0"),
        ("custom:\n\xa0\xa0method: de\n", "line 2: .*no-break space"),
        ("# a\xa0b\nseeds: 2\nfunctions: sphere\u200b\n", "line 3: .*zero width space"),
        ("seeds: 2\r\nF: [0.5,\u202f0.9]\r\n", "line 2: .*narrow no-break space"),
        ("custom:\n\tmethod: de\n", "line 2: invalid YAML"),
        ("seeds: 2\ndims: [4\nF: 0.5\n", "line 2 to 3: invalid YAML"),
        ("seeds: 2\nF: \x01\n", "line 2: invalid YAML"),
        ("custom:\n  dims: 2\n  dims: 3\n", "line 3: dims is already set on line 2"),
        ("seeds=2\n", "must contain settings"),
    ],
)
def test_a_malformed_file_is_reported_with_its_line(content, message, tmp_path):
    (tmp_path / "my.yaml").write_bytes(content.encode())
    with pytest.raises(DeatlasError, match=f"my.yaml,? {message}"):
        validate_config_file(tmp_path / "my.yaml")


@pytest.mark.slow
def test_both_commands_validate_files(tmp_path):
    # This is valid YAML, so Snakemake's own command gets as far as the Snakefile.
    (tmp_path / "my.yaml").write_text("seeds: 2\nfunctions: sphere\xa0\n", "utf-8")
    command = [*build_snakemake_command(tmp_path, {}, "-n"), "my.yaml"]
    direct = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    for output in (direct.stderr, run_deatlas(tmp_path, "--configfile", "my.yaml", check=False)):
        assert "my.yaml, line 2" in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("targets", "settings", "unused"),
    [
        (["aede"], {"budget": 500, "seeds": 2}, "budget"),
        (["results/apwgnn/report.html"], {"dims": 2}, "dims"),
        (["optimizers"], {"backend": "cuda"}, "backend"),
        (["custom", "aede"], {"F": 0.5, "budget": 500, "dims": 2}, "F"),
        (["custom", "taxonomy"], {"F": 0.5}, None),
        (["studies"], {"budget": 500}, None),
        ([], {"budget": 500}, None),
        (["aede"], {"backend": "cpu", "pflacco": False}, None),
    ],
)
def test_a_setting_that_no_requested_target_uses_is_rejected(targets, settings, unused):
    expectation = pytest.raises(DeatlasError, match=f"top-level {unused}:")
    with expectation if unused else nullcontext():
        reject_unused_settings(Config(**settings), find_requested_studies(targets))


@pytest.mark.slow
def test_a_dry_run_rejects_an_unused_setting(tmp_path):
    output = run_deatlas(tmp_path, "apwgnn", "-n", "--config", "budget=100000", check=False)
    assert "top-level budget: apwgnn takes" in output and "Traceback" not in output


def test_a_default_counts_as_specified_only_if_the_user_chose_it():
    def list_specified(overrides, **edits):
        settings = drop_unspecified_defaults(defaults | edits | overrides, overrides)
        return Config(**settings).sweep_settings.keys()

    defaults = yaml.safe_load((BUNDLE_DIRECTORY / "workflow/config.yaml").read_text())
    assert list_specified({}) == set()
    assert list_specified({"population": 64}, dims=[4]) == {"population", "dims"}
    assert list_specified(defaults | {"budget": 500}) == {"budget"}


def test_run_takes_every_setting_in_any_number_of_options(tmp_path):
    (tmp_path / "my.yaml").write_text("seeds: 9\nanalysis: {permutations: 19}")
    first = "--config seeds=101 F=0.5 functions=sphere taxonomy --configfile my.yaml"
    output = run_deatlas(
        tmp_path, *first.split(), "-n", "--config", "analysis.resamples=50", "budget=1e6"
    )
    assert set(re.findall(r"grid: (\S+)", output)) >= {"sphere.0", "sphere.99"}
    (settings_path,) = tmp_path.glob(".snakemake/settings/*.json")
    assert json.loads(settings_path.read_text())["analysis"] == {"resamples": 50}


def test_run_has_a_short_help_of_its_own(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("usage: deatlas run") and len(lines) < 40


def test_only_the_requested_study_is_planned(tmp_path):
    output = run_deatlas(tmp_path, "aede", "-n", "--config", "custom.method=absent.py:f", "seeds=1")
    assert "aede_report" in output and "taxonomy" not in output


def test_many_seeds_make_a_bounded_number_of_jobs():
    jobs = validate(Config, {"seeds": 100_000}).studies["taxonomy"].jobs.values()
    assert len(jobs) <= 1100
    assert sum(len(job.seeds) for job in jobs) == 67 * 100_000


def test_a_long_function_runs_at_three_different_dimensions(tmp_path):
    (tmp_path / "long.py").write_text("def f(x):\n    return (x**2).sum()\n")
    entry = {"name": f"{tmp_path}/long.py:f", "bounds": [[-1, 1]] * 40}
    problems = validate(Config, {"functions": [entry]}).studies["taxonomy"].problems["f"]
    assert [problem.dim for problem in problems] == [40, 80, 120]


@pytest.mark.slow
def test_the_longest_axis_reaches_its_job(tmp_path):
    F = [step / 20_000 for step in range(1, 40_001)]
    config = TINY_CONFIG | {
        "F": F,
        "cr": 0.5,
        "functions": "sphere",
        "dims": 2,
        "budget": 16,
        "seeds": 1,
    }
    run_snakemake(tmp_path, config, "--until", "taxonomy_sweep")
    assert "computed 40000 runs" in next(tmp_path.glob("results/logs/*/*.log")).read_text()
