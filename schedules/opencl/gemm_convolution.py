from tvm_acl.schedules.opencl.pipeline import PIPELINE
from tvm_acl.schedules.opencl.product import PRODUCT

DEFAULT, ACL = PRODUCT, PIPELINE
