"""How the model and the batch are divided among ranks."""
