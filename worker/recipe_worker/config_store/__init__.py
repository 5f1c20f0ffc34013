"""Hydra's ConfigStore: writing down what a program registers, and giving a sealed config its dataclasses back."""
