from tvm_acl.schedules.cpu.matrix_multiply import tiling_of
from tvm_acl.schedules.pipeline import pipeline_schedule

PIPELINE = pipeline_schedule(tiling_of)
