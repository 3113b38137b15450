"""Kubernetes objects as data: their kinds, shapes, patches and validity."""
