"""Tensors, windows, targets, and what `build` accepts."""
