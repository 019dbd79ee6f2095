"""Terahertz coded-aperture imaging: a scene's reflectivity, from its echoes of patterned fields."""
