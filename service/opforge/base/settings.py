"""Settings, read from `OPFORGE_*` environment variables. docs/operations.md lists them from the descriptions here."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from opforge.base.errors import InvalidInput

PACKAGE = Path(__file__).parents[1]
STEPS = PACKAGE / "steps"
"""What runs inside toolchains."""
INJECTED = PACKAGE / "injected"
"""What runs in a user's Python."""
DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]
"""Where `bridge/`, `dockerfiles/`, `recipes/` and `kernels/` are: in the installed package, or in the checkout."""


def _split(value: Any) -> Any:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OPFORGE_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    home: Path = Path("~/.local/share/opforge")
    """The database, wheels, logs and caches."""
    catalog: Path | None = None
    """A folder with the site's own recipes, `targets.toml` and `toolchains.toml`, laid over the built-in ones."""
    database_url: SecretStr | None = None
    """`postgresql://user:password@host/name`. Unset: SQLite in the home."""
    server: str | None = None
    """The API's URL, for workers on other machines and as the default of `--server`. `install` also takes an export."""
    token: SecretStr | None = None
    """For the server, its first token, with every scope. For clients and workers, the token to send."""
    private: bool = False
    """Whether reading, pip included, needs a token."""
    public_recordings: bool = False
    """Whether a wheel that holds a recording of someone's data can be downloaded without a token."""
    allowed_hosts: Words = ()
    """Host names that a server on loopback answers to besides its own, such as a reverse proxy's."""

    engine: Literal["auto", "docker", "host"] = "auto"
    """`docker`, `host`, or `auto`: Docker if it answers."""
    environments: Path | None = None
    """Where the host engine keeps toolchains, and either engine the bridge's compiled runtime. Unset: in the home."""
    base_image: str = "debian:trixie-slim"
    """What images start from. `bootstrap` makes a Debian base with mmdebstrap, and asks no registry."""
    ca_bundle: Path | None = None
    """Certificates that image builds trust. Unset: `SSL_CERT_FILE`, else this machine's bundle."""
    conda_channel: str = "conda-forge"
    """Where toolchains come from: a channel's name, or the URL of a mirror."""
    package_index: SecretStr | None = None
    """The index that libraries' releases are fetched from. Unset: the one that pip takes on this machine."""
    hipcc: Path | None = None
    """The HIP compiler that the host engine uses for ROCm targets."""
    runtime_image: str | None = None
    """An image with torch, numpy and pytest for GPU parity, in place of the toolchain's."""
    runtime_python: Path | None = None
    """The Python that runs GPU parity: inside the runtime image, or on the host."""
    runtime_mounts: Words = ()
    """Host paths mounted read-only for GPU parity, such as the environment of that Python."""

    memory: ByteSize = Field(default="8GiB", ge=2**26, validate_default=True)
    """Memory for one step. One compiler runs for each 2 GiB, up to the number of cores."""
    pids: int = Field(default=1024, ge=16)
    """Processes and threads in one container."""
    step_timeout: float = Field(default=3600, gt=0)
    """Seconds for one compile or parity run."""
    log_size: ByteSize = Field(default="8MiB", ge=2**10, validate_default=True)
    """The most that is kept of one job's log."""
    queue_depth: int = Field(default=1000, ge=1)
    """Waiting jobs, past which a build is refused."""
    attempts: int = Field(default=5, ge=1)
    """How often a job or a GPU run is tried after failures that it may have caused, such as a worker's death."""
    worker_timeout: float = Field(default=30, gt=0)
    """Seconds without a heartbeat after which a worker counts as dead."""

    @field_validator("engine", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("home", "catalog", "environments", "ca_bundle", "hipcc", "runtime_python")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def toolchains(self) -> Path:
        return self.environments or self.home / "environments"

    @property
    def compilers(self) -> int:
        return max(1, min(len(os.sched_getaffinity(0)), self.memory // 2**31))

    @property
    def secret(self) -> str | None:
        return self.token.get_secret_value().strip() if self.token else None


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. An override of None, as from a flag that was not given, is passed over."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problems = [f"OPFORGE_{str(problem['loc'][0]).upper()}: {problem['msg']}." for problem in error.errors()]
        raise InvalidInput("\n".join(problems)) from None
