"""Which items each user will use next."""
