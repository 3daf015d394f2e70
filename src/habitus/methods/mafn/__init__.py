"""MAFN. `model.py` follows the paper, equation by equation."""
