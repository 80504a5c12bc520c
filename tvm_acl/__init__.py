"""Arm Compute Library operators as TVM tensor expressions with hand-written schedules."""
