"""What a candidate costs."""
