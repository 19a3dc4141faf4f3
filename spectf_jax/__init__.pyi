from .data.windows import Window
from .errors import InputError
from .evaluation.text_ablation import TextEffect
from .forecaster.api import Forecaster
from .forecaster.backtests import Backtest
from .forecaster.explanation import Explanation
from .forecaster.pure import JaxInputs
from .models.distribution import LEVELS, Distribution
from .models.ensemble.base_models.base import BaseModel
from .models.ensemble.config import EnsembleConfig
from .models.ensemble.module import SpecTFPlus
from .models.ensemble.transforms.base import RowEffectTransform, TargetTransform, TransformState
from .models.spectf.network import SpecTF
from .pretrained.chronos import Chronos2
from .tables.options import ReadOptions
from .text.encoder import EncoderConfig, embed

__all__ = [
    "LEVELS",
    "Backtest",
    "BaseModel",
    "Chronos2",
    "Distribution",
    "EncoderConfig",
    "EnsembleConfig",
    "Explanation",
    "Forecaster",
    "InputError",
    "JaxInputs",
    "ReadOptions",
    "RowEffectTransform",
    "SpecTF",
    "SpecTFPlus",
    "TargetTransform",
    "TextEffect",
    "TransformState",
    "Window",
    "embed",
]
