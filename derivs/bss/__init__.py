"""Blind source separation: from sensors' signals to the independent sources behind them."""

from derivs.bss.estimators import (
    ConvolutiveICA,
    LinearICA,
    PostNonlinearICA,
    SeparationWarning,
    SquareLawICA,
    WienerInverter,
)
from derivs.bss.splines import Compensator

__all__ = [
    "Compensator",
    "ConvolutiveICA",
    "LinearICA",
    "PostNonlinearICA",
    "SeparationWarning",
    "SquareLawICA",
    "WienerInverter",
]
