"""The `tvm-acl` command."""
