"""All of the I/O: Kubernetes, Google, Pulumi's command and local files."""
