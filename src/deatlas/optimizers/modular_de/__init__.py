"""Adaptive differential evolution: L-SHADE."""
