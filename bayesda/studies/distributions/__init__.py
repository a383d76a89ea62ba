"""Choose the distribution of a column."""
