"""The shipped tuning records: one JSON Lines file for each target. See docs/tuning.md."""
