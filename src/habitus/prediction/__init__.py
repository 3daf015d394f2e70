"""The Predictor: named blocks of features, heads and calibration."""
