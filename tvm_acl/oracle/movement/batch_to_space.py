from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.movement.batch_to_space import BatchToSpace


def reference(
    op: "BatchToSpace", src: np.ndarray, block_shape: np.ndarray | None = None
) -> np.ndarray:
    bh, bw = op.block if block_shape is None else block_shape.reshape(2)
    images = src.reshape(-1, *src.shape[-3:])
    nhwc = op.src.layout == "NHWC"
    phases = np.split(np.moveaxis(images, 3, 1) if nhwc else images, bh * bw)
    batch, channels, height, width = phases[0].shape
    woven = np.empty((batch, channels, height * bh, width * bw), src.dtype)
    for (y, x), phase in zip(np.ndindex(bh, bw), phases, strict=True):
        woven[..., y::bh, x::bw] = phase
    (top, bottom), (left, right) = op.crop
    space = woven[..., top : height * bh - bottom, left : width * bw - right]
    return np.moveaxis(space, 1, 3) if nhwc else space


def sample(op: "BatchToSpace", generator: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        name: np.array(op.known_block, np.int32).reshape(info.shape)
        for name, info in op.run_time.items()
    }
