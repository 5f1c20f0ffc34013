"""Saving, keeping and finding checkpoints."""
