"""Linear regression of a Box-Cox transformed response."""
