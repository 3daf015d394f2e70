"""What the vectors are worth."""
