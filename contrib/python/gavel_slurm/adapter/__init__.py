"""Moves scripts for Lightning and Hugging Face's Trainer with no line changed.

gavel-srun carries this package and its parent, and installs them for each run as _gavel.
"""
