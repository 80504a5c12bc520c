"""Arithmetic by element."""
