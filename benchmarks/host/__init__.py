"""Real time on this machine, against OpenBLAS and ONNX Runtime."""
