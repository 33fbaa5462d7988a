"""Measures operation counts, latency, memory and training throughput."""
