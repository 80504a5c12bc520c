"""Calls that work by element, as epilogues: of the layer before them, or else of a layer alone."""
