"""The saved model: pre-train it, load it, embed with it."""
