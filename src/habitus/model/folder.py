"""The names in a model's folder."""

from habitus.outputs import FolderFormat

MODEL_FORMAT = FolderFormat("model", version=2)
WEIGHTS, VOCABULARY, CHECKPOINT = (
    "weights.safetensors",
    "vocabulary.parquet",
    "checkpoint.safetensors",
)
