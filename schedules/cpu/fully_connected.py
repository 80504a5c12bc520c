from tvm_acl.schedules.cpu import pipeline, product

DEFAULT = product.DEFAULT
ACL = pipeline.PIPELINE
