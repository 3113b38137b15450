"""Nodes without containers: what a kubelet would report of pods, given how their programs fare."""
