"""Where modules run."""
