"""Where the catalogue's functions come from."""

SFU = "Surjanovic and Bingham (2013), Virtual Library of Simulation Experiments"
DIK_IN_PRECURSOR = (
    "Dik's test stand (github.com/JQSakaJoo/Population-optimization-algorithms-MQL5), as "
    "given in the precursor benchmark (github.com/fxeqxmulfx/optimizers, commit 8b474bb)"
)
PRECURSOR = "The precursor benchmark (github.com/fxeqxmulfx/optimizers, commit 8b474bb)"
JAMIL_YANG = (
    "Jamil and Yang (2013), A literature survey of benchmark functions for global "
    "optimisation problems"
)
DIK = "Dik's test stand (github.com/JQSakaJoo/Population-optimization-algorithms-MQL5)"
NONLINEAR_JL = (
    "NonlinearOptimizationTestFunctions.jl (github.com/UweAlex), its function of the same name"
)
