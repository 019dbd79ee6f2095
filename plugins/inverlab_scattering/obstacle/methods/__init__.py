"""Ways from a scattered field to an obstacle, one module each."""
