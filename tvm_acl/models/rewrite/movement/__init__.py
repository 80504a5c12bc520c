"""Calls that move elements about: transpositions, joins, slices, borders, gathers and resizes."""
