from tvm_acl.schedules.common.pipeline import pipeline_schedule
from tvm_acl.schedules.opencl.classic.matrix_multiply import tiling_of

PIPELINE = pipeline_schedule(tiling_of)
