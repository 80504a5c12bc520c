"""What operators mean, whichever format names them. Each function takes the emitter first."""
