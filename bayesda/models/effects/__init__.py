"""Effects, each of which changes any mean."""
