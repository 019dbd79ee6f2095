"""The Keysight E4980A LCR meter."""
