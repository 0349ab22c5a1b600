"""Selects the backend of an objective function, validates it and runs it."""
