"""One module for each format. It says whether a row `fits`, and can `read` it as a span."""
