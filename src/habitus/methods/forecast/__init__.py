"""The default method. `model.py` states it."""
