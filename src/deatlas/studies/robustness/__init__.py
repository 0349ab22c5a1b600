"""The robustness study."""
