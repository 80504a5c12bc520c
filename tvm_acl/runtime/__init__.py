"""Calling compiled code: argument checks, memory, timing."""
