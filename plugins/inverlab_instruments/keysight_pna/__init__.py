"""Keysight PNA, PNA-L and PNA-X network analysers."""
