"""The dimension matrix, its dual basis, Pi groups and known quantities."""
