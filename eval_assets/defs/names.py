"""The names of a project's definitions in Dagster. Its `name` goes in front of each, so projects can share a UI."""

from dataclasses import dataclass

import dagster as dg

from eval_assets.config import Project


@dataclass(frozen=True)
class Names:
    prefix: str | None

    @staticmethod
    def of(project: Project) -> "Names":
        """Dagster allows no hyphen in most names."""
        return Names(project.file.name.replace("-", "_") if project.file.name else None)

    def __call__(self, name: str) -> str:
        """The name of a job, an op, a group, a schedule, a sensor or a resource."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, *path] if self.prefix else path)

    @property
    def traffic(self) -> dg.AssetKey:
        return self.key("production", "traffic")

    @property
    def judge_validation(self) -> dg.AssetKey:
        return self.key("judge", "validation")
