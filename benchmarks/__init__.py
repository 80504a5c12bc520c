"""tvm-acl beside its peers: see docs/benchmarks.md."""
