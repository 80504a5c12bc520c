"""The GPU back end: from loop nests to OpenCL kernels."""
