"""The method `auto`, a portfolio of three searches."""
