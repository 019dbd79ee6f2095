"""Network blocks and the training loop. Importing a module here imports torch."""
