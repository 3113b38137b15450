"""The ways by which an agent reaches a cluster: tools, kubectl and the API proxy."""
