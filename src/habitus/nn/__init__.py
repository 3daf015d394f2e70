"""The parts that methods are made of: event embeddings, attention and losses."""
