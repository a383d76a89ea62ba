"""Model specifications and their PyMC builders."""
