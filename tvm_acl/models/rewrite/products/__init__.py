"""Attention, and products that read and write transposed tensors in place."""
