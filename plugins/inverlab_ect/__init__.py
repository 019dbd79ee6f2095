"""Electrical capacitance tomography: what fills a pipe, from electrodes around it."""
