"""The keys that the `python` and `javascript` assertions share."""

from pydantic import Field

from pytest_promptspec.checks.check import Check
from pytest_promptspec.checks.code.results import DEFAULT_SECONDS
from pytest_promptspec.checks.code.staged import WorkspacePlace
from pytest_promptspec.files.fields import JsonData, Text


class CodeCheck(Check):
    value: Text
    threshold: float | None = None
    config: JsonData = None
    timeout: float = Field(DEFAULT_SECONDS, gt=0)
    workspace_at: WorkspacePlace | None = None
    """For code that reads a fixed folder: it runs in a copy of the project, with the workspace there."""
