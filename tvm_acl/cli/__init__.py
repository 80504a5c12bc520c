"""The `tvm-acl` command.

TVM takes seconds to load, so a command's file imports it only inside the command: `--help` and a
mistyped option answer at once.
"""
