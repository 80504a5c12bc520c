"""First on a process's path, it hides PyTorch."""

raise ModuleNotFoundError("No module named 'torch'", name="torch")
