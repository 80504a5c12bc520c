"""From Relax to our operators."""
