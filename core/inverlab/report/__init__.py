"""Pictures and one-file HTML pages. They know images, curves and points, but no modality."""
