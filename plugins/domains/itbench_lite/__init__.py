"""The itbench_lite domain."""
