"""Rohde & Schwarz ZNA and ZVA vector network analysers."""
