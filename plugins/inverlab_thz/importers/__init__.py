"""Readers of measured files."""
