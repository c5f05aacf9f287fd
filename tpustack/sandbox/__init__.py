"""The local rehearsal: real Pulumi, Kubernetes, Kueue and JobSet, with stand-ins for Google and the nodes."""
