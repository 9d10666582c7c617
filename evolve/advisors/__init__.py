"""Parts that any strategy can switch on: repair, lessons, evolved prompts, new directions, constant tuning."""

from skerry.evolve.advisors.base import Advisor
from skerry.evolve.advisors.directions import Directions
from skerry.evolve.advisors.lessons import Lessons
from skerry.evolve.advisors.repair import Repair
from skerry.evolve.advisors.system_prompts import SystemPrompts
from skerry.evolve.advisors.tuning import Tuning
from skerry.evolve.config.settings import Advice
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.passages import read_notes


def make_advisors(settings: Advice, problem: Problem) -> list[Advisor]:
    """The advisors that the settings switch on."""
    advisors: list[Advisor] = []
    if settings.repairs:
        advisors.append(Repair(settings.repairs))
    if settings.lessons_interval or settings.notes:
        advisors.append(Lessons(settings, problem.description, read_notes(settings.notes)))
    if settings.prompts_interval:
        advisors.append(SystemPrompts(settings.prompts_interval, problem.description))
    if settings.stagnation:
        advisors.append(Directions(settings.stagnation, problem.description))
    if settings.tuning:
        advisors.append(Tuning(settings.tuning, problem.filename, problem.goal))
    return advisors
