"""ATen's operators, by family. Each file enters its own in the table."""

from tvm_acl.models.readers.torch.converters import (  # noqa: F401
    activations,
    arithmetic,
    creation,
    indexing,
    movement,
    normalization,
    products,
    reductions,
    sliding,
)
