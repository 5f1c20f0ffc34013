"""The passes of a dense model on one GPU, written out by hand. Only this package needs Triton."""
