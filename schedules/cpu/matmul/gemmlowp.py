from tvm_acl.schedules.cpu.classic import pipeline
from tvm_acl.schedules.cpu.matmul import product

DEFAULT = product.DEFAULT
ACL = pipeline.PIPELINE
