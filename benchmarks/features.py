"""CPU seconds for the landscape features of MA-BBOB, and for the classifier and the embedding.

The classes and profiles are random, which makes the forest's trees as deep as they can be.
"""

import argparse
import time
from functools import partial

import numpy as np

import deatlas
from deatlas.analysis.class_prediction import cross_validate_classifier
from deatlas.analysis.embedding import embed_profiles


def report_cpu_seconds(description, operation, *arguments):
    start_time = time.process_time()
    result = operation(*arguments)
    print(f"{description}: {time.process_time() - start_time:.2f} s")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=1000)
    parser.add_argument("--dim", type=int, default=5)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    compute_features = partial(deatlas.compute_features, dim=options.dim, progress=False)
    table = report_cpu_seconds("Features", compute_features, f"mabbob:1-{options.functions}")
    features, labels = table.iloc[:, 2:].to_numpy(), rng.integers(2, size=len(table))
    report_cpu_seconds("Classifier", cross_validate_classifier, features, labels)
    report_cpu_seconds("Embedding", embed_profiles, rng.random((len(table), 110)))


if __name__ == "__main__":
    main()
