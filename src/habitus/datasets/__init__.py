"""Logs to try Habitus on: public ones, and a simulator."""

from habitus.datasets.groceries import complete_journey, complete_journey_profile
from habitus.datasets.public.loading import load

__all__ = ["complete_journey", "complete_journey_profile", "load"]
