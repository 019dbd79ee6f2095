"""A sound-soft obstacle, or a metal one under TM polarisation."""
