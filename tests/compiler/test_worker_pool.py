"""The Python backend: worker processes where they are safe, progress and Ctrl-C."""

import ctypes
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import deatlas
from deatlas.api import sweeps
from deatlas.utils import progress

OPTIONS = {"bounds": (-1, 1), "dim": 8, "F": 0.5, "cr": (0.1, 0.9), "seeds": 2, "budget": 640}
SOURCE_TEMPLATE = """
import time
from pathlib import Path
from scipy.special import j0
import _offsets

_offsets.SHIFT = 0.25
history = []

def f(x, y):
    {effect}
    return float(str(sum(k * x for k in range(20)) ** 2 + abs(y - _offsets.SHIFT)))
"""


@pytest.fixture
def write_objective(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "_MIN_SECONDS_FOR_WORKERS", 0)

    def write_files(effect):
        Path("_offsets.py").write_text("SHIFT = 0\n")
        Path("slow.py").write_text(SOURCE_TEMPLATE.format(effect=effect))
        return "slow.py:f"

    return write_files


def test_workers_give_the_same_runs_and_exit(write_objective, capsys):
    initial_children = psutil.Process().children()
    serial_runs, parallel_runs = (
        deatlas.sweep(write_objective("j0(x)"), cores=cores, **OPTIONS) for cores in (1, 2)
    )
    assert parallel_runs.equals(serial_runs)
    notes = capsys.readouterr().err
    assert "in Python on 2 cores" in notes
    assert "continues on" not in notes
    assert psutil.Process().children() == initial_children


@pytest.mark.parametrize(
    ("effect", "reason"),
    [
        ("history.append(x)", "keeps state between calls"),
        ("Path('deck.txt').write_text(str(x))", "writes files or calls other programs"),
        ("x == 1 and print(x)", "prints"),
        ("1e-3 < abs(x) < 1e-2 and print(x)", "prints"),
    ],
)
def test_code_with_side_effects_stays_in_one_process(write_objective, capsys, effect, reason):
    options = OPTIONS | {"f_min": 0, "f_max": 4e4}
    serial_runs, parallel_runs = (
        deatlas.sweep(write_objective(effect), cores=cores, **options) for cores in (1, 2)
    )
    assert parallel_runs.equals(serial_runs)
    assert reason in capsys.readouterr().err


SLOW_FIT_SOURCE = """
import numpy as np
T = np.linspace(0, 1, 100_000)
def f(a, b): return np.sum(np.sin(a * T + b))
"""


@pytest.mark.parametrize(
    ("source", "options", "phase", "has_workers"),
    [
        (
            SOURCE_TEMPLATE.format(effect="time.sleep(0.05)"),
            "--cores 1",
            "Searching for the maximum",
            False,
        ),
        (
            SOURCE_TEMPLATE.format(effect="time.sleep(0.005)"),
            "--f-min 0 --f-max 4e4 --dim 2 --seeds 2 --no-stop --cores 2",
            "f: ",
            True,
        ),
        (
            SLOW_FIT_SOURCE,
            "--f-min -1e5 --f-max 1e5 --dim 2 --seeds 2 --no-stop --cores 2",
            "f: ",
            False,
        ),
    ],
    ids=["search", "workers", "slow compiled code"],
)
@pytest.mark.slow
def test_shows_progress_and_handles_ctrl_c(tmp_path, source, options, phase, has_workers):
    (tmp_path / "_offsets.py").touch()
    (tmp_path / "slow.py").write_text(source)
    command = [Path(sys.executable).with_name("deatlas"), "sweep", "slow.py:f", "--out", "runs.csv"]
    command += ["--bounds", "-1", "1", *options.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            output = b""
            while f"\r{phase}".encode() not in output and process.poll() is None:
                output += process.stderr.read(4096)
            children = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGINT)
            # Uninterrupted, each of these would run for minutes.
            output += process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert b"left" in output
    assert b"Traceback" not in output
    assert bool(children) == has_workers
    assert not any(child.is_running() for child in children)


def test_a_ctrl_c_inside_a_callback_from_c_is_not_lost():
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.track_phase("Compiling"):
        ctypes.CFUNCTYPE(None)(raise_interrupt)()
        for _ in range(500):
            time.sleep(0.01)
