"""Traces loops over a size: one step on symbols, and what all the steps come to."""
