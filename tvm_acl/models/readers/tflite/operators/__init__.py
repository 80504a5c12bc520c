"""The converters, by family. Importing them fills the table."""

from tvm_acl.models.readers.tflite.operators import (  # noqa: F401
    activations,
    arithmetic,
    conversions,
    images,
    indexing,
    mediapipe,
    movement,
    products,
    recurrent,
    reductions,
    resources,
    shapes,
    slices,
    spectra,
    stablehlo_arithmetic,
    stablehlo_movement,
    subgraphs,
)
from tvm_acl.models.readers.tflite.table import TABLE

__all__ = ["TABLE"]
