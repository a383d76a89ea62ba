"""Questions that take several fits to answer."""
