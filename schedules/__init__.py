"""How each operator runs: hand-written schedules and their knobs."""
