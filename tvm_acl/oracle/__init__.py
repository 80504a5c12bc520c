"""Each operator in plain NumPy, written from its definition and sharing no code with TVM."""
