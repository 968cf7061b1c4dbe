"""Formulas: the expression graph, domains, the table of functions, and the ways in and out."""
