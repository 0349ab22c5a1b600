"""Descriptors, clusterings and statistics: arrays in, arrays out."""
