"""The curve: a smooth function of the Pi groups that multiplies any law."""
