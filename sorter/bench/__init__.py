"""Benchmarks: where the speed targets are checked."""
