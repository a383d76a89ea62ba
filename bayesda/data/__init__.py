"""Units, dimensions and the `Table`."""
