"""Arithmetic on single values, which the operators share."""
