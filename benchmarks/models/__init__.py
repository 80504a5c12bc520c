"""Whole networks beside other runtimes: `python -m benchmarks.models`."""
