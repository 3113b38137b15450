"""The itbench_live domain."""
