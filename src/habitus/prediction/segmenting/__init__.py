"""Groups users by behaviour, and puts each group into words."""
