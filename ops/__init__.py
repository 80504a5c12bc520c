"""What each operator computes: validation, windows and tensor expressions."""
