from tvm_acl.schedules.opencl import pipeline, product

DEFAULT = product.DEFAULT
ACL = pipeline.PIPELINE
