"""Holding a model against its format's own runtime, which shares none of our converters."""
