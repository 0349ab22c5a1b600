"""No optimiser or function of the user's can keep a run from ending."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import deatlas

BOX = [(-1, 2)] * 2
USER_CODE = """
from pathlib import Path

def loop_compiled(f, rng):
    f(f.lower)
    while f.budget > 1000 and rng.random() < 2:
        pass

def loop_after_fallback(f, rng):
    f(f.lower)
    try:
        1 / (f.dim - 2)
    except ZeroDivisionError:
        while f.budget > 1000:
            pass

def swallow_interrupts(f, rng):
    print(end="")
    f(f.lower)
    while f.budget > 1000:
        try:
            sum(range(10_000))
        except BaseException:
            pass

def loop_near_minimum(x, y):
    while x * x + y * y < 1e-6:
        x *= 0.5
    return x * x + y * y
"""


def compute_square(x):
    return x @ x


def catch_all_exceptions(f, rng):
    while True:
        with suppress(BaseException):
            while True:
                try:
                    f(rng.uniform(f.lower, f.upper))
                except BaseException:
                    continue


def test_the_budget_ends_an_optimizer_that_swallows_every_exception():
    result = deatlas.minimize(compute_square, BOX, catch_all_exceptions, budget=50, seed=0)
    points = np.random.default_rng(0).uniform(-1, 2, (50, 2))
    assert (result.nfev, result.fun) == (50, min(map(compute_square, points)))


def test_an_error_is_reported_if_every_call_of_f_had_it_swallowed():
    with pytest.raises(KeyError):
        deatlas.minimize(lambda x: {}[0], BOX, catch_all_exceptions, budget=50)


def test_an_interrupt_cannot_be_swallowed():
    points = []

    def interrupt_third_call(x):
        points.append(x)
        if len(points) == 3:
            signal.raise_signal(signal.SIGINT)
        return 0.0

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        deatlas.minimize(interrupt_third_call, BOX, catch_all_exceptions)
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler
    assert len(points) == 3


def test_cleanup_runs_when_the_budget_ends_a_run():
    closed = []

    def close_resources(f, rng):
        try:
            while True:
                f(f.lower)
        finally:
            for resource in "abc":
                closed.append(resource)

    deatlas.minimize(compute_square, BOX, close_resources, budget=5)
    assert closed == ["a", "b", "c"]


def test_sys_exit_is_an_error():
    with pytest.raises(deatlas.DeatlasError, match=r"line \d+, raised SystemExit"):
        deatlas.minimize(compute_square, BOX, lambda f, rng: sys.exit(f(f.lower) * 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "bbob:1 --method user.py:loop_compiled",
        "bbob:1 --method user.py:loop_after_fallback",
        "bbob:1 --method user.py:swallow_interrupts",
        "user.py:loop_near_minimum --bounds -1 2 --f-min 0 --f-max 8 --target 1e-9",
    ],
)
def test_ctrl_c_ends_an_infinite_loop(tmp_path, arguments):
    (tmp_path / "user.py").write_text(USER_CODE)
    command = f"sweep {arguments} --dim 2 --seeds 4 --budget 9000 --cores 2 --out runs.csv"
    with subprocess.Popen(
        [sys.executable, "-c", "from deatlas.cli import main; main()", *command.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            # The note on the scale is the last one before the runs.
            wait_for_runs = (line for line in process.stderr if "converge" in line or "0%" in line)
            next(wait_for_runs)
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
