"""Every operator's name in a workload, and its class.

The name is also that of its file in ops/, in each folder of schedules/, and in oracle/.
"""

OPERATORS = {
    "interleave4x4": "Interleave4x4",
    "transpose1xw": "Transpose1xW",
    "matrix_multiply": "MatrixMultiply",
    "im2col": "Im2Col",
    "col2im": "Col2Im",
    "weights_reshape": "WeightsReshape",
    "output_stage": "OutputStage",
    "space_to_batch": "SpaceToBatch",
    "batch_to_space": "BatchToSpace",
    "gemm": "GEMM",
    "gemmlowp": "GEMMLowp",
    "gemm_convolution": "GEMMConvolution",
    "softmax": "Softmax",
    "depthwise_convolution": "DepthwiseConvolution",
    "fully_connected": "FullyConnected",
    "pooling": "Pooling",
    "add": "Add",
    "sequential": "Sequential",
}
