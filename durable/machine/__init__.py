"""The compiler and the interpreter. Nothing here does I/O, reads a clock or draws a number."""
