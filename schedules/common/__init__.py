"""What the schedules of every target start from."""
