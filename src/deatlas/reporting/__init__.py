"""Figures, tables, claims and pages."""
