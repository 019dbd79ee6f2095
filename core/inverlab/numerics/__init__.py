"""Numerical routines that belong to no one modality."""
