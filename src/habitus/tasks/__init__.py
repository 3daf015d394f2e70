"""A question about users, and its table of labels at a cutoff."""
