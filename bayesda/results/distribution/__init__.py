"""A fitted distribution: its curves and quantiles, its check against the data, and its words."""
