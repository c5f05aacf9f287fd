"""The Python API: submit a job, and follow it."""
