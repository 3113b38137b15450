"""The APIs in which models are called, a module each, for backends and the metering proxy."""
