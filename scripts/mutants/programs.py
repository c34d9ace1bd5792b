"""All right programs, each with its faults."""

from . import (
    activations,
    attention,
    collectives,
    losses,
    networks,
    norms,
    products,
    softmaxes,
    windows,
)

PROGRAMS = (
    *products.PROGRAMS,
    *collectives.PROGRAMS,
    *softmaxes.PROGRAMS,
    *norms.PROGRAMS,
    *losses.PROGRAMS,
    *activations.PROGRAMS,
    *windows.PROGRAMS,
    *networks.PROGRAMS,
    *attention.PROGRAMS,
)
