"""From instrument to trusted image."""
