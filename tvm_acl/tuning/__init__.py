"""Choosing knobs by measurement."""
