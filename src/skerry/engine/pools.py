"""Choosing where a run's programs are scored."""

from importlib.util import find_spec

from skerry.engine.job import Job
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.local import LocalPool, usable_cores
from skerry.evaluators.registry import kind_of
from skerry.evolve.config.defaults import MAX_WORKERS
from skerry.evolve.errors import InputError


def pool_for(job: Job) -> Pool:
    """The workers that score a job's programs. They start when the pool is entered."""
    problem, settings = job.problem, job.settings
    if settings.ray.address:
        if Feature.RAY not in kind_of(problem).supports:
            raise InputError("A repository cannot be evaluated on Ray. Unset ray.address.")
        if not find_spec("ray"):
            raise InputError("ray.address needs Ray. In Skerry's folder run `pip install '.[ray]'`.")
        from skerry.evaluators.pools.ray import RayPool

        return RayPool(problem, settings)
    return LocalPool(problem, settings, size=settings.workers or min(usable_cores(), MAX_WORKERS), hidden=[job.folder])
