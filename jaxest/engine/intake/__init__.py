"""Taking users' data in: the one place where it is checked, converted and grouped."""

from jaxest.engine.intake.groups import Batch, Group
from jaxest.engine.intake.many import take_many
from jaxest.engine.intake.one import Intake, take_one

__all__ = ["Batch", "Group", "Intake", "take_many", "take_one"]
