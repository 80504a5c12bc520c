"""The `acl` schedule of the functions on the GEMM core: a recipe for each of their kernels."""

from tvm_acl.ops.classic.col2im import Col2Im
from tvm_acl.ops.classic.epilogues import ActivationKernel, MatrixAddition, MergeGroups
from tvm_acl.ops.classic.im2col import Im2Col
from tvm_acl.ops.classic.interleave4x4 import Interleave4x4
from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply
from tvm_acl.ops.classic.offsets import MatrixAReduction, MatrixBReduction, OffsetContribution
from tvm_acl.ops.classic.output_stage import OutputStage
from tvm_acl.ops.classic.transpose1xw import Transpose1xW
from tvm_acl.ops.classic.weights_reshape import WeightsReshape
from tvm_acl.schedules.common.pipeline import Recipes, pipeline_schedule
from tvm_acl.schedules.cpu.classic import (
    col2im,
    epilogues,
    im2col,
    interleave4x4,
    matrix_multiply,
    offsets,
    output_stage,
    transpose1xw,
    weights_reshape,
)

RECIPES: Recipes = {
    Interleave4x4: interleave4x4.schedule_interleave4x4,
    Transpose1xW: transpose1xw.schedule_transpose1xw,
    MatrixMultiply: matrix_multiply.schedule_matrix_multiply,
    Im2Col: im2col.schedule_im2col,
    Col2Im: col2im.schedule_col2im,
    WeightsReshape: weights_reshape.schedule_weights_reshape,
    OutputStage: output_stage.schedule_output_stage,
    MatrixAddition: epilogues.schedule_elementwise,
    ActivationKernel: epilogues.schedule_elementwise,
    MergeGroups: epilogues.schedule_elementwise,
    OffsetContribution: epilogues.schedule_elementwise,
    MatrixAReduction: offsets.schedule_matrix_a_reduction,
    MatrixBReduction: offsets.schedule_matrix_b_reduction,
}

PIPELINE = pipeline_schedule(RECIPES, matrix_multiply.tiling_of)
