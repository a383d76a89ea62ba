"""From a real table to the model that it calls for."""
