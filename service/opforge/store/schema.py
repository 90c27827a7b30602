"""The tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy import JSON, Boolean, Column, ForeignKey, Index, Integer, Table, Text


class UtcTime(sa.TypeDecorator[datetime]):
    """SQLite forgets time zones."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


def clock(connection: sa.Connection) -> datetime:
    """The time by the one clock that all machines share, where there is one."""
    if connection.dialect.name == "sqlite":
        return now()
    return connection.execute(sa.select(sa.func.clock_timestamp(type_=UtcTime))).scalar_one()


metadata = sa.MetaData()

wheels = Table(
    "wheels",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("sha256", Text, nullable=False, unique=True),
    # One wheel answers for some inputs. One that has given way to a later revision has its own appended here.
    Column("inputs_digest", Text, nullable=False, unique=True),
    Column("source_digest", Text, nullable=False),
    Column("series", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("filename", Text, nullable=False),
    Column("package", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("metadata_sha256", Text, nullable=False),
    Column("requires_python", Text, nullable=False),
    Column("suite_sha256", Text),
    Column("channel", Text, nullable=False),
    Column("verified_for", JSON, nullable=False),
    Column("yanked", Text),
    Column("withdrawn", Text),
    Column("created_at", UtcTime, nullable=False, default=now),
    Column("info", JSON, nullable=False),
    Column("inputs", JSON, nullable=False),
    Column("private_to", Text),
    Column("withdrawn_at", UtcTime),
    Index("wheels_by_name", "series", "revision", unique=True),
    Index("wheels_by_target", "target", "package", "channel"),
    Index("wheels_by_package", "package", "seq"),
    Index("wheels_by_metadata", "metadata_sha256"),
    Index("wheels_by_source", "source_digest"),
)

# Who has uploaded or privately built a file: a token's name, or `*` where it was meant for anyone.
readers = Table("readers", metadata, Column("sha256", Text, primary_key=True), Column("name", Text, primary_key=True))

reinstatements = Table(
    "reinstatements",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("wheel", ForeignKey("wheels.sha256"), nullable=False),
    Column("withdrawn", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False, default=now),
    Index("reinstatements_by_wheel", "wheel"),
)

damage = Table(
    "damage",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("problem", Text, nullable=False),
    Column("unmended", Text),  # the name again, until the file is whole
    Column("created_at", UtcTime, nullable=False, default=now),
    Index("damage_unmended", "unmended", unique=True),
)

evidence = Table(
    "evidence",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("wheel", ForeignKey("wheels.sha256"), nullable=False),
    Column("report", JSON, nullable=False),
    Column("handed_in", Boolean, nullable=False),
    Column("by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False, default=now),
    Index("evidence_by_wheel", "wheel"),
)

checks = Table(
    "checks",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("wheel", ForeignKey("wheels.sha256"), nullable=False),
    Column("mode", Text, nullable=False),
    Column("architecture", Text, nullable=False),
    Column("worker", Text),
    Column("reason", Text),
    Index("checks_by_wheel", "wheel", "mode", "architecture", unique=True),
    Index("checks_by_architecture", "architecture", "mode"),
    Index("checks_by_worker", "worker"),
    sqlite_autoincrement=True,
)

builds = Table(
    "builds",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("recipe", Text, nullable=False),
    Column("source_digest", Text, nullable=False),
    Column("uploaded", Boolean, nullable=False),
    Column("torch", Text),
    Column("python", Text),
    Column("priority", Integer, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("request_digest", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False, default=now),
    Column("uploader", Text),
    Column("private", Boolean, nullable=False, server_default=sa.false()),
    Column("release", JSON(none_as_null=True)),  # then `source_digest` is that of its sdist
)

jobs = Table(
    "jobs",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("build", ForeignKey("builds.id"), nullable=False),
    Column("recipe", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("inputs_digest", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempt", Integer, nullable=False, default=1),
    Column("worker", Text),
    Column("lease", Text),
    Column("error", Text),
    Column("failed_libraries", JSON, nullable=False, server_default="[]"),
    Column("wheel", ForeignKey("wheels.sha256")),
    Column("reused", Boolean, nullable=False, default=False),
    Column("steps", JSON, nullable=False, default=[]),
    Column("finished_at", UtcTime),
    Column("series", Text, nullable=False, server_default=""),
    Column("needs", Text, nullable=False, server_default="host"),
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("setback", Text),
    Column("not_before", UtcTime),
    Index("jobs_by_build", "build", "target", unique=True),
    Index("jobs_by_state", "state"),
    Index("jobs_by_recipe", "recipe", "target", "seq"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("engine", Text, nullable=False),
    Column("builds", Boolean, nullable=False),
    Column("cards", JSON, nullable=False),
    Column("seen_at", UtcTime, nullable=False),
    Column("capability", Text, nullable=False, server_default="host"),
    Column("trouble", Text),
)

deployments = Table(
    "deployment", metadata, Column("id", Text, primary_key=True), Column("catalog", Text), Column("worker_key", Text)
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("scopes", JSON, nullable=False),
    Column("created_at", UtcTime, nullable=False, default=now),
    Column("revoked_at", UtcTime),
)

former_tokens = Table(
    "former_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("revoked", Boolean, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token_digest", Text, nullable=False),
    Column("ends_at", UtcTime, nullable=False),
)

uploaded_packages = Table(
    "uploaded_packages",
    metadata,
    Column("name", Text, primary_key=True),
    Column("owner", Text, nullable=False),
)
