import os

# These would hold OpenBLAS to a slower kernel. It reads them once, when NumPy is imported.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks.cli import main  # noqa: E402

main()
