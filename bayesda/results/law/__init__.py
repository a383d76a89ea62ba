"""What a power-law fit has to say: its equation, its terms and its constraint."""
