"""What a stack, its outputs and a job are, and the sums over them. No I/O."""
