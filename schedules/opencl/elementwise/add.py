from tvm_acl.schedules.opencl.elementwise.by_vector import elementwise
from tvm_acl.schedules.opencl.steps import VECTOR_BYTES

DEFAULT = elementwise(lambda op: VECTOR_BYTES // op.dst.dtype.size)
