"""Generates machine code: with LLVM from the intermediate representation, or with numba."""
