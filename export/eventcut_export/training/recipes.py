"""The settings of `eventcut train`, and the papers' values for those that a user leaves out."""

from typing import Any, Literal

from pydantic import Field

from eventcut.options import Settings
from eventcut_export.models.architecture import Architecture


class Training(Settings):
    recipe: Literal["kinetics", "tapos", "soccernet", "small"] | None = Field(
        None, description="Default: kinetics, or small with --init or the tiny preset."
    )
    epochs: int | None = Field(None, gt=0, description="Default: the recipe's.")
    batch_size: int | None = Field(
        None, gt=0, description="Clips a process. Default: the recipe's."
    )
    learning_rate: float | None = Field(None, gt=0, description="Default: the recipe's.")
    loss: Literal["bce", "mse"] = Field("bce", description="Either is on Gaussian soft labels.")
    samples_per_second: float | None = Field(None, gt=0, description="Default: the recipe's.")
    two_stage: bool = Field(False, description="Freeze the backbone, and cache its features once.")
    seed: int = Field(0, ge=0, description="For the first weights and the order of the clips.")


class Recipe(Training):
    """Every value filled in."""

    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["sgd", "adamw"] = "sgd"
    drops: tuple[float, ...] | None = None
    """The shares of the run after which the rate falls tenfold. None: a cosine."""


def complete(given: Training, architecture: Architecture, *, small: bool) -> Recipe:
    name = given.recipe or ("small" if small else "kinetics")
    values: dict[str, Any] = {"epochs": 15, "batch_size": 2, "learning_rate": 0.01}
    drops: tuple[int, ...] = (6, 8, 12)
    if name == "small":
        values |= {"epochs": 10, "learning_rate": 3e-4, "optimiser": "adamw"}
    elif name == "soccernet":
        values |= {"epochs": 50, "learning_rate": 1e-3, "optimiser": "adamw"}
        values |= {"two_stage": True, "samples_per_second": 5}
    elif name == "tapos":
        values, drops = values | {"epochs": 30, "learning_rate": 0.02}, (6, 8, 15)
    elif architecture.family == "scl":
        values, drops = values | {"epochs": 20, "batch_size": 4}, (6, 8, 12, 16)
    elif architecture.backbone == "ircsn50":
        values |= {"epochs": 20, "learning_rate": 0.005}
    if "optimiser" not in values:
        values["drops"] = [drop / values["epochs"] for drop in drops]
    return Recipe.parse(**values | given.model_dump(exclude_defaults=True) | {"recipe": name})
