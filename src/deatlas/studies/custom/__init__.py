"""A sweep of your own choice through the workflow: any optimiser on any functions."""
