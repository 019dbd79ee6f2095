"""Files on disk: how they appear, and their formats."""
