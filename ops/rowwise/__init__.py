"""Operators that reduce along rows."""
