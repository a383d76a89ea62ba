"""The search for simple, dimensionally valid laws."""
