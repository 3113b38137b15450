"""One attempt at one trial, with its gate, meter and clock."""
