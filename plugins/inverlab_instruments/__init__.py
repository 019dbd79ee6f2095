"""Drivers and emulators, one folder per device."""
