"""The problems to minimise: users' functions, the catalogue and the benchmark suites."""
