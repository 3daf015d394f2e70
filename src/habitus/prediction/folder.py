"""The names in the folders of what is fitted."""

from habitus.outputs import FolderFormat

MODEL, FITTED = "model", "fitted.json"
PREDICTOR_FORMAT = FolderFormat("predictor", version=2, subfolders=(MODEL,))
RECOMMENDER_FORMAT = FolderFormat("recommender", version=1, subfolders=(MODEL,))
