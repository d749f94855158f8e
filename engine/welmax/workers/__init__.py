"""Running independent jobs: on local threads, unless `joblib.parallel_config` names another back end."""

from welmax.workers.pool import Reporter, Workers, count_cores, time_share

__all__ = ["Reporter", "Workers", "count_cores", "time_share"]
