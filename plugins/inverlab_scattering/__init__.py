"""Time-harmonic scattering in two dimensions, with the time factor exp(-iωt)."""
