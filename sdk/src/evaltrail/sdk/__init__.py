"""The Python client. Each name is imported when first used, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaltrail.sdk.blocking import Client
    from evaltrail.sdk.client import AsyncClient
    from evaltrail.sdk.evaluation import evaluate, evaluate_async
    from evaltrail.sdk.runner import Evaluation
    from evaltrail.sdk.scoring import Score
    from evaltrail.sdk.transport import EvaltrailError, Unreachable

__all__ = [
    "AsyncClient",
    "Client",
    "EvaltrailError",
    "Evaluation",
    "Score",
    "Unreachable",
    "evaluate",
    "evaluate_async",
]

_MODULES = {
    "AsyncClient": "client",
    "Client": "blocking",
    "Evaluation": "runner",
    "EvaltrailError": "transport",
    "Score": "scoring",
    "Unreachable": "transport",
    "evaluate": "evaluation",
    "evaluate_async": "evaluation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
