"""CM-PTM. `model.py` follows the paper, equation by equation."""
