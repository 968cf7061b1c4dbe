"""Follows each printed name of a link to its meaning, which gives a draft."""
