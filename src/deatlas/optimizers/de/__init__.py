"""Differential evolution, with kernels for the CPU and the GPU."""
