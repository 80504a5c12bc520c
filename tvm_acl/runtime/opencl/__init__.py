"""Running on an OpenCL device, through a small plug-in that loads into any TVM runtime."""
