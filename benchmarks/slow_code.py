"""Slow functions through the command: what more cores gain, and how soon Ctrl-C is answered.

uv run python benchmarks/slow_code.py [cores] [interrupts]
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

SOURCE = """
import math
import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import j0

T = np.linspace(0, 1, 100_000)

def epidemic(p):
    def rates(t, y):
        return [-p[0] * y[0] * y[1], p[0] * y[0] * y[1] - p[1] * y[1]]
    return abs(solve_ivp(rates, (0, 13), [0.99, 0.01], rtol=1e-6).y[1].max() - 0.4)

def bessel(x):
    return np.sum(1 - j0(x - 1))

def long_fit(a, b):
    return np.sum((a * np.exp(-b * T) - 2 * np.exp(-1.3 * T)) ** 2)

def counting(x, y):
    steps = 0
    while steps < 1e4 * x:
        steps, y = steps + 1, math.cos(y)
    return y

def wide(x):
    return np.sum((x - np.sin(np.arange(len(x)))) ** 2 + np.cos(9 * x))
"""
SWEEP = [Path(sys.executable).with_name("deatlas"), "sweep", "--bounds", "0", "4", "--no-stop"]
SWEEP += ["--out", "runs.csv"]


def time_core_counts():
    for name, options in {
        "epidemic": "--dim 2 --F 0.5 --cr 0.9 --seeds 2 --budget 5000",
        "bessel": "--dim 16 --seeds 2 --budget 10000",
    }.items():
        for count in (1, os.cpu_count()):
            start_time = time.perf_counter()
            command = [*SWEEP, f"slow.py:{name}", "--cores", str(count), *options.split()]
            output = subprocess.run(command, check=True, capture_output=True, text=True).stderr
            estimate = re.search(r"roughly (.*?) if", output)[1]
            seconds = time.perf_counter() - start_time
            print(f"{name:10} {count:2} cores {seconds:6.1f} s, announced as {estimate}")


def time_interrupts():
    """The longest wait after SIGINT, sent at each second of the start and with an empty cache."""
    for name, options in {
        "epidemic": "",
        "long_fit": "",
        "counting": "--f-min -1 --f-max 4",
        "wide": "--dim 4096",
    }.items():
        delays = []
        for delay in (1, 2, 3, 4, 5, 6, 7, 8, 10, 14):
            environment = os.environ | {"DEATLAS_CACHE": f"cache-{name}-{delay}"}
            command = [*SWEEP, f"slow.py:{name}", *options.split()]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, env=environment)
            time.sleep(delay)
            if process.poll() is not None:  # it has ended by itself
                break
            process.send_signal(signal.SIGINT)
            start_time = time.perf_counter()
            try:
                output = process.communicate(timeout=60)[1]
            finally:
                process.kill()
            delays.append(time.perf_counter() - start_time)
            assert process.returncode == 130 and b"Traceback" not in output, output.decode()
        print(f"{name:10} at most {max(delays):.2f} s after Ctrl-C")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cores", "interrupts"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            Path("slow.py").write_text(SOURCE)
            {"cores": time_core_counts, "interrupts": time_interrupts}[part]()
