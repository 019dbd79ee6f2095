"""Bone ultrasound. So far this holds its acoustic solver."""
