"""The names in a model's folder."""

from habitus.outputs import FolderFormat

MODEL_FORMAT = FolderFormat("model", version=2)
WEIGHTS = "weights.safetensors"
VOCABULARY = "vocabulary.parquet"
CHECKPOINT = "checkpoint.safetensors"
