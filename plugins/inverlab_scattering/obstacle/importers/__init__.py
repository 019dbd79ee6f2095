"""Readers of measured scattering data."""
