"""Plans a stack file, and summarises it."""
