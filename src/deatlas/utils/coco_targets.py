"""COCO's 51 targets for the error, from 100 down to 1e-8. A runtime is the evaluations to one."""

import numpy as np

TARGETS = np.array([10.0 ** (fifths / 5) for fifths in range(10, -41, -1)])
# In a table of runs. 0 stands for a target that was not reached.
RUNTIME_COLUMNS = [f"to_{target:.1e}" for target in TARGETS]
