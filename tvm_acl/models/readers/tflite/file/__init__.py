"""What a .tflite file holds, as typed values."""
