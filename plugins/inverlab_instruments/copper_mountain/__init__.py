"""Copper Mountain vector network analysers."""
