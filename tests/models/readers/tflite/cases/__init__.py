"""Importing each family fills `CASES`."""

from tests.models.readers.tflite.cases import (  # noqa: F401
    elementwise,
    indexing,
    mediapipe,
    movement,
    recurrent,
    reductions,
    sparse,
    stablehlo,
    subgraphs,
    windows,
)
