"""Compliance controls as data, shared by the `ciso` domain and the baselines."""
