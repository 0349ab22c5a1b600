"""From a Python function to vector or GPU code that gives the same values."""
