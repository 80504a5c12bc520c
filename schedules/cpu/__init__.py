"""Schedules for NEON and for the x86 host."""
