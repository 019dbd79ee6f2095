"""A coded aperture with the serial protocol of OpenSourceRIS."""
