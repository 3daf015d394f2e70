"""The head that answers ship with: models that err differently, weighed by validation."""
