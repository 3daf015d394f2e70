"""What was known at a cutoff: the vocabulary, cuts and ragged batches."""
