"""Where objects live: the embedded store, a local control plane, or the user's own."""
