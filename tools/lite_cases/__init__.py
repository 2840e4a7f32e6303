"""Small .tflite models of each operator, with the outputs that LiteRT gives."""
