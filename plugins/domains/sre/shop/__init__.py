"""The built-in domain: a simulated web shop whose health follows from its Kubernetes objects."""
