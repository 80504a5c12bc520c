"""From an operator, a schedule and a target to a module."""
