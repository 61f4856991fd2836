import numpy as np
import pytest

from labctl.devices.accelerometer.integrator import AccelerometerMotion, release_transients
from labctl.devices.accelerometer.model import Accelerometer, Parts, ReleaseTest

NOMINAL = 20e-6, 0.4e-6, 0.0, 1.0
FIRST, THIRD = np.array([[13.4059, 10.3553, 3.1527, 0.0346], [-9.6368, -6.6130, 0.5242, 3.6129]])


def part(*variables):
    return Parts(Accelerometer(), *np.array(variables)[:, None])


@pytest.mark.parametrize(
    ("variables", "table"),
    [
        (NOMINAL, [FIRST, -FIRST, THIRD, -THIRD]),
        (
            (19.2e-6, 0.45e-6, 20e-9, 1.1),
            [
                [19.4148, 16.6301, 9.8374, 6.8231],
                [-5.3763, -2.6898, 3.8556, 6.7537],
                [-1.5994, 1.0612, 7.5429, 10.4142],
                [15.6256, 12.8677, 6.1435, 3.1632],
            ],
        ),
    ],
)
def test_matches_the_table_in_femtofarads(variables, table):
    segments = release_transients(part(*variables), ReleaseTest()).reshape(4, 96) * 1e15
    np.testing.assert_allclose(segments[:, [0, 10, 30, 95]], table, rtol=0, atol=0.001)


def test_nominal_targets():
    np.testing.assert_allclose(part(*NOMINAL).targets()[0, :3], [1.9745, 5129.8, 7.0832e-9], 3e-5)


@pytest.mark.parametrize(("volts", "stuck"), [(4.9, False), (5.1, True)])
def test_pulls_in_near_4_98_v_and_stays(volts, stuck):
    motion = AccelerometerMotion(part(*NOMINAL))
    motion.advance(np.array([[volts], [0.0]]).repeat(5000, axis=1), 125e3, 0)
    released = motion.advance(np.zeros((2, 5000)), 125e3, 0)
    assert (abs(released[-1]) > 1e-15) == stuck
