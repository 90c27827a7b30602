"""A request for a build."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from opforge.catalog.descriptors import Descriptor
from opforge.catalog.recipes import Line, PackageByName
from opforge.model.evidence import Sha256

Word = Annotated[str, Field(max_length=300)]


class BuildRequest(Descriptor):
    recipe: Word = "detops"
    targets: list[Word] = Field(min_length=1, max_length=100, examples=[["sm_52", "sm_90"]])
    package: Word | None = Field(
        default=None, description="NAME==VERSION, from the server's package index. It takes the recipe's place."
    )
    source: Sha256 | None = Field(default=None, description="From `POST /v1/sources`. It takes the recipe's place.")
    torch: Word | None = Field(default=None, description="For classic extensions: the exact torch.")
    python: Word | None = Field(default=None, description="For classic extensions: the Python, such as 3.12.")
    priority: int = Field(default=50, ge=0, le=100, description="Higher goes first.")
    private: bool = Field(default=False, description="With `source`: only this token and admins get the build.")
    build_env: dict[Line, Line] = Field(
        default={}, max_length=32, description="With `package`: switches for its build, such as WITH_OPS: 1."
    )
    suite: list[Line] = Field(
        default=[], max_length=100, description="With `package`: its tests, by their paths in it."
    )
    suite_with: list[PackageByName] = Field(default=[], max_length=32, description="Packages that those tests need.")
    skip_tests: dict[Line, Line] = Field(default={}, max_length=200, description="Tests to leave out, with reasons.")

    @field_validator("targets", mode="before")
    @classmethod
    def _one_string_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind_of_source(self) -> Self:
        if self.package is not None and (self.source or self.private or "recipe" in self.model_fields_set):
            raise ValueError("`package` names a release that all share: leave out `recipe`, `source` and `private`")
        if self.package is None and (self.build_env or self.suite or self.suite_with or self.skip_tests):
            raise ValueError("`build_env`, `suite`, `suite_with` and `skip_tests` are for a `package`")
        return self
