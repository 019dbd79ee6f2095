"""Reads raw frames of any modality from plain arrays: text tables, .npy and .mat files."""
