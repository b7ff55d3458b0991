"""The compiled mathematics. Private: kernels trust their arguments, and check no bounds."""
