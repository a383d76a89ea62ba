"""Formulas: one parser and unit check, and the forms in which a formula is written."""
