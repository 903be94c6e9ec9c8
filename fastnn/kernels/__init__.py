"""The compiled kernels, one by one."""
