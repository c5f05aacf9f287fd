"""Pure functions from a spec to Kubernetes objects, queries and scripts. No I/O."""
