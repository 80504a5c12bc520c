from tvm_acl.schedules.opencl.elementwise.by_vector import channel_lanes, elementwise

DEFAULT = elementwise(lambda op: channel_lanes(op, 4), reduction="pooled")
