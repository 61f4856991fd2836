"""The extractor for a set-up: trained on its device model at first use, and then cached."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from labctl import InputError
from labctl.bench import AccelerometerSetup
from labctl.core.folders import cache_folder
from labctl.physics import ReleaseTest
from labctl.storage import load_arrays, save_arrays
from labctl.uq import Extractor, Labelled, train_extractor

FEMTO = 1e-15
# Raise this when training changes, so that cached extractors are not used again.
_RECIPE = 1
_TRAINING_PARTS = 40_000
_TRAINING_WIDENING = 2.0
_CALIBRATION_PARTS = 20_000


def extractor_for(
    setup: AccelerometerSetup, test: ReleaseTest, path: Path | None, say: Callable[[str], None]
) -> Extractor:
    """The extractor in `path`, or else the cached or a new one. It reads femtofarads."""
    noise = setup.readout_noise / setup.readout_gain
    protocol = json.dumps(asdict(test))
    if path is not None:
        return _load(path, protocol)
    recipe = json.dumps([_RECIPE, protocol, noise, setup.model.model_dump()])
    path = cache_folder() / f"extractor-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.h5"
    with suppress(InputError):
        extractor = _load(path, protocol)
        say(f"Using the extractor in {path}")
        return extractor
    say(f"Training the extractor on {_TRAINING_PARTS:,} simulated parts. This happens only once.")
    extractor = _train(setup, test, noise, lambda: say(""))
    try:
        save_arrays(path, extractor.to_arrays(), protocol)
        say(f"The extractor is kept in {path}")
    except OSError as error:
        say(f"The extractor could not be cached in {path.parent}: {error}")
    return extractor


def _load(path: Path, protocol: str) -> Extractor:
    try:
        arrays, trained_for = load_arrays(path)
        extractor = Extractor.from_arrays(arrays)
    except (OSError, KeyError, RuntimeError, TypeError):
        why = "is not an extractor file" if path.exists() else "does not exist"
        raise InputError(fields={"extractor": f"{path} {why}"}) from None
    if trained_for != protocol:
        raise InputError(fields={"extractor": f"it was trained for {trained_for}, not {protocol}"})
    return extractor


def _train(
    setup: AccelerometerSetup, test: ReleaseTest, noise: float, on_step: Callable[[], None]
) -> Extractor:
    from labctl.physics.accelerometer_motion import release_transients

    rng = np.random.default_rng(0)

    def lot(count: int, widening: float) -> Labelled:
        parts = setup.model.draw(count, rng, widening)
        if not parts.can_exist():
            raise InputError("the spreads in the set-up's model give parts that cannot exist")
        transients = release_transients(parts, test) / FEMTO
        transients += rng.normal(0, noise, transients.shape)
        return Labelled(transients, parts.targets())

    return train_extractor(
        lot(_TRAINING_PARTS, _TRAINING_WIDENING), lot(_CALIBRATION_PARTS, 1.0), on_step=on_step
    )
