"""Measures lowtide beside its peers, and writes docs/performance.md and docs/networks.md."""
