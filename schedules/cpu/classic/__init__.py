"""ACL's kernels, and the stages of the `acl` pipelines."""
