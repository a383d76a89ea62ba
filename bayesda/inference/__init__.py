"""Samplers and diagnostics. They take a prepared model and return plain draws."""
