"""Mini-Circuits RC boxes of four-way switches."""
