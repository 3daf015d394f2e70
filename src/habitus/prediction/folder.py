"""The names in a predictor's folder."""

from habitus.outputs import FolderFormat

MODEL, FITTED = "model", "fitted.json"
PREDICTOR_FORMAT = FolderFormat("predictor", version=2, subfolders=(MODEL,))
