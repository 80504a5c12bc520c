"""A module on disk: bundles, and the C library."""
