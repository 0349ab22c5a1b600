"""The studies: what each runs and claims. `registry` lists them for the workflow."""
