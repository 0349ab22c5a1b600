"""The figures, tables and page of a taxonomy, for any optimiser, grid and score."""
