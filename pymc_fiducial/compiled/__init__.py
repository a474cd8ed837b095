"""What all compiled kernels share: compile options, vector lanes, small matrices and the Op."""
