"""The power-law family: one term, sums of terms and mixtures, from one builder."""
