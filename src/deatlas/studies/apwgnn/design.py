"""The study's constants: algorithm names, problems and target precisions."""

AP_WGNN = "AP-WGNN"
EGL, NELDER_MEAD, BFGS, PSO, GA = BASELINES = ("EGL (small)", "Nelder-Mead", "BFGS", "PSO", "GA")
PAPER_ALGORITHMS = (AP_WGNN, *BASELINES)
UNCLUSTERED, RESTARTED_NELDER_MEAD, RESTARTED_BFGS, CMA_ES = EXTRAS = (
    "AP-WGNN, no clustering",
    "Nelder-Mead, restarts",
    "BFGS, restarts",
    "IPOP-CMA-ES",
)

# The paper's list of twelve is lost. Its prose names nine, and the other three are our choice.
NAMED_FUNCTIONS = (1, 2, 3, 4, 5, 14, 15, 21, 22)
FUNCTIONS = tuple(sorted((*NAMED_FUNCTIONS, 8, 10, 17)))
DIMS = (2, 3, 5)
BUDGET = 50_000
GRID_STEPS = (10, 25, 50, 100, 200)

PRECISIONS = (1e-1, 1e-3, 1e-5, 1e-8)
# A run stops at this error, and lower errors are clipped to it.
ERROR_FLOOR = PRECISIONS[-1]
# The iteration at which the diversity of AP-WGNN's archive is recorded.
SPREAD_ITERATION = 100
