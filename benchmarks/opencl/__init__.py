"""Real time on an OpenCL device, beside the libraries that run on the same one."""
