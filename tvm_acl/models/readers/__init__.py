"""From each format to Relax."""
