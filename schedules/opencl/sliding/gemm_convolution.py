from tvm_acl.schedules.opencl.classic.pipeline import PIPELINE
from tvm_acl.schedules.opencl.matmul.product import PRODUCT

DEFAULT, ACL = PRODUCT, PIPELINE
