"""Turns a graph into a plan for the compiled kernels, and runs it. NumPy can run it too."""
