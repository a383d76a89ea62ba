"""Reading tables, units and the bundled examples."""
