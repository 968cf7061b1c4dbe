"""Multiplies the tall matrices of regressions, where their data lie."""
