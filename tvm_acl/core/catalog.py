"""Every operator's name in a workload, and its class.

The name is also that of its file in ops/, in each folder of schedules/, and in oracle/.
"""

OPERATORS = {
    "interleave4x4": "classic.interleave4x4.Interleave4x4",
    "transpose1xw": "classic.transpose1xw.Transpose1xW",
    "matrix_multiply": "classic.matrix_multiply.MatrixMultiply",
    "im2col": "classic.im2col.Im2Col",
    "col2im": "classic.col2im.Col2Im",
    "weights_reshape": "classic.weights_reshape.WeightsReshape",
    "output_stage": "classic.output_stage.OutputStage",
    "space_to_batch": "movement.space_to_batch.SpaceToBatch",
    "batch_to_space": "movement.batch_to_space.BatchToSpace",
    "gemm": "matmul.gemm.GEMM",
    "gemmlowp": "matmul.gemmlowp.GEMMLowp",
    "gemm_convolution": "sliding.gemm_convolution.GEMMConvolution",
    "softmax": "rowwise.softmax.Softmax",
    "depthwise_convolution": "sliding.depthwise_convolution.DepthwiseConvolution",
    "fully_connected": "matmul.fully_connected.FullyConnected",
    "pooling": "sliding.pooling.Pooling",
    "add": "elementwise.add.Add",
    "sequential": "graph.sequential.Sequential",
}
