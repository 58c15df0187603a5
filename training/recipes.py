"""Training recipes: TOML files read into pydantic models."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from engine.errors import InputError


class Section(BaseModel):
    """A recipe, or one table in it. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_recipe[R: Section](path: Path | None, model: type[R]) -> R:
    """The recipe in this file. What it leaves out, or all of it without a file, takes its default."""
    if path is None:
        return model()
    try:
        return model.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise InputError("\n  ".join([f"The recipe {path} needs mending:", *problems])) from error
    except (OSError, ValueError) as error:
        raise InputError(f"The recipe {path} cannot be read as UTF-8 TOML: {error}") from error
