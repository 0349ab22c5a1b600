"""Traces a Python function with symbolic values, and rejects what it cannot represent."""
