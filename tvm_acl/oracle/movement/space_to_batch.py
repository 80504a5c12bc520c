from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.movement.space_to_batch import SpaceToBatch


def reference(
    op: "SpaceToBatch",
    src: np.ndarray,
    block_shape: np.ndarray | None = None,
    paddings: np.ndarray | None = None,
) -> np.ndarray:
    bh, bw = op.block if block_shape is None else block_shape.reshape(2)
    pad = op.pad if paddings is None else paddings.reshape(2, 2)
    images = src.reshape(-1, *src.shape[-3:])
    nhwc = op.src.layout == "NHWC"
    planes = np.moveaxis(images, 3, 1) if nhwc else images
    zero = op.src.dtype.is_quantized and op.src.zero_point
    padded = np.pad(planes, ((0, 0), (0, 0), *pad), constant_values=zero or 0)
    batch = np.concatenate([padded[..., y::bh, x::bw] for y, x in np.ndindex(bh, bw)])
    return np.moveaxis(batch, 1, 3) if nhwc else batch


def sample(op: "SpaceToBatch", generator: np.random.Generator) -> dict[str, np.ndarray]:
    block = op.possible_blocks[generator.integers(len(op.possible_blocks))]
    margins = np.array(op.margins(block))
    before = generator.integers(margins + 1)
    values = {"block_shape": block, "paddings": op.pad or np.stack([before, margins - before], 1)}
    return {
        name: np.array(values[name], np.int32).reshape(info.shape)
        for name, info in op.run_time.items()
    }
