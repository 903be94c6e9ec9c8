"""The compiled kernels, in Cython on src_c/, and what Python needs to know about them."""
