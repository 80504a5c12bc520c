"""Whole networks: from a file, through Relax, onto the operators."""
