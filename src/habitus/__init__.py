"""Habitus predicts what users will do, and why, from a log of what they did."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from habitus import datasets as datasets
    from habitus.cluster.verbs import Cluster as Cluster
    from habitus.datasets.simulator import simulate as simulate
    from habitus.errors import HabitusError as HabitusError
    from habitus.evaluation.backtesting.backtest import Backtest as Backtest
    from habitus.evaluation.backtesting.run import backtest as backtest
    from habitus.evaluation.comparison import compare as compare
    from habitus.evaluation.demo import demo as demo
    from habitus.evaluation.evaluate import evaluate as evaluate
    from habitus.evaluation.evaluation import Evaluation as Evaluation
    from habitus.evaluation.predictor import Predictor as Predictor
    from habitus.evaluation.segmenting.run import segment as segment
    from habitus.evaluation.segmenting.segmentation import Segmentation as Segmentation
    from habitus.inspection import inspect as inspect
    from habitus.io.forgetting import forget as forget
    from habitus.io.ingestion.ingest import ingest as ingest
    from habitus.methods import list_methods as list_methods
    from habitus.methods import register_method as register_method
    from habitus.model.embedding import embed as embed
    from habitus.model.estimator import Embedder as Embedder
    from habitus.model.export import export as export
    from habitus.model.export import onnx_inputs as onnx_inputs
    from habitus.model.pretraining import pretrain as pretrain
    from habitus.model.trained import Model as Model
    from habitus.model.trained import load as load
    from habitus.prediction.audiences import audience as audience
    from habitus.prediction.finetuning import finetune as finetune
    from habitus.prediction.predict import predict as predict
    from habitus.prediction.recommending.recommend import recommend as recommend
    from habitus.prediction.recommending.recommender import Recommender as Recommender
    from habitus.prediction.similarity import similar as similar
    from habitus.serving.server import serve as serve
    from habitus.store.store import Store as Store

# Names load on first use, so that reading a log or printing help does not wait for torch.
_HOMES = {
    "Backtest": "evaluation.backtesting.backtest",
    "Cluster": "cluster.verbs",
    "Embedder": "model.estimator",
    "Evaluation": "evaluation.evaluation",
    "HabitusError": "errors",
    "Model": "model.trained",
    "Predictor": "evaluation.predictor",
    "Recommender": "prediction.recommending.recommender",
    "Segmentation": "evaluation.segmenting.segmentation",
    "Store": "store.store",
    "audience": "prediction.audiences",
    "backtest": "evaluation.backtesting.run",
    "compare": "evaluation.comparison",
    "demo": "evaluation.demo",
    "embed": "model.embedding",
    "evaluate": "evaluation.evaluate",
    "export": "model.export",
    "finetune": "prediction.finetuning",
    "forget": "io.forgetting",
    "ingest": "io.ingestion.ingest",
    "inspect": "inspection",
    "list_methods": "methods",
    "load": "model.trained",
    "onnx_inputs": "model.export",
    "predict": "prediction.predict",
    "pretrain": "model.pretraining",
    "recommend": "prediction.recommending.recommend",
    "register_method": "methods",
    "segment": "evaluation.segmenting.run",
    "serve": "serving.server",
    "similar": "prediction.similarity",
    "simulate": "datasets.simulator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("habitus.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'habitus' has no attribute {name!r}")
    return getattr(import_module(f"habitus.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "datasets"]
