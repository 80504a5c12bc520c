"""Whole networks: from a file, through Relax, onto the operators."""

MODEL_FORMATS = ("tflite", "onnx")
"""Each is a file's suffix, a package, an extra, and the end of a reader's name here."""
