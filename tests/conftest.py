"""Settings for every test process, and for the processes that they start."""

import os

# Each core has a test process already, so more threads would only wait for one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
