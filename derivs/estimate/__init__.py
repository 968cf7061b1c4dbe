"""Kernels, likelihoods and fits."""
