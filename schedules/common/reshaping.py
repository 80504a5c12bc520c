"""The loops of the kernels around a convolution's product, arranged as their windows are.

Every target starts from these: the steps become its threads or its work-items.
"""

from tvm import s_tir

from tvm_acl.ops.classic.col2im import Col2Im
from tvm_acl.ops.classic.im2col import Im2Col
from tvm_acl.ops.classic.weights_reshape import WeightsReshape
from tvm_acl.schedules.steps import Block, Loop, WindowLoops


def last_loops(sch: s_tir.Schedule, block: Block, count: int) -> list[Loop]:
    """A block's loops, as if its shape had exactly the leading 1s that make it `count` axes."""
    loops = list(sch.get_loops(block))
    while len(loops) < count:
        loops.insert(0, sch.add_unit_loop(loops[0]))
    return loops[-count:]


def im2col_loops(sch: s_tir.Schedule, op: Im2Col, block: Block) -> WindowLoops:
    """A step is one position of the kernel, and copies the patch there, for every group."""
    batch, group, positions, row = last_loops(sch, block, 4)
    columns = op.window.y if op.src.layout == "NHWC" else op.window.x
    y, x = sch.split(positions, [None, columns.iterations])
    sch.reorder(y, x, group)
    patch = sch.split(row, [None, *op.patch.shape()[-2:]])
    return WindowLoops([batch, y, x], [group, *patch])


def col2im_loops(sch: s_tir.Schedule, op: Col2Im, block: Block) -> WindowLoops:
    """A step is one element of `src`."""
    batch, channels, y, x = last_loops(sch, block, 4)
    group, channel = sch.split(channels, [None, op.window.x.iterations])
    sch.reorder(y, x, channel)
    return WindowLoops([batch, group, y, x, channel], [])


def weights_reshape_loops(sch: s_tir.Schedule, op: WeightsReshape, block: Block) -> WindowLoops:
    """A step is one whole filter, which it writes down a column."""
    matrix, rows, column = last_loops(sch, block, 3)
    sch.reorder(column, rows)
    taps = sch.split(rows, [None, op.window.y.step, op.window.x.step])
    return WindowLoops([matrix, column], list(taps))
