"""The distribution of one column: families, how values were recorded, and the model."""
