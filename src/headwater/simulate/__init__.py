"""The real scheduler on a virtual clock: for tests, and for forecasts."""

from headwater.simulate.forecast import forecast
from headwater.simulate.occupancy import occupancy
from headwater.simulate.simulation import Simulation

__all__ = ["Simulation", "forecast", "occupancy"]
