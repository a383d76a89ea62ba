"""Fitting, and what a fit can do: summaries, predictions, LOO and storage."""
