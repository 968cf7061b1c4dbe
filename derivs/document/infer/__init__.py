"""Gives a draft its shapes and domains, and writes it as a model."""
