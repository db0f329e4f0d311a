"""What the classes of commands build on. Clients run the commands and pipelines collect them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from ._missing import MissingMethods
from ._types import Encodable

# What a command returns in place of an int, a bool, or any other reply.
Int = TypeVar("Int")
Bool = TypeVar("Bool")
Other = TypeVar("Other")


class CommandBase(MissingMethods, Generic[Int, Bool, Other]):
    # What `xread` and `xreadgroup` pass to `execute_command`.
    _read_options: Mapping[str, Any] = {}

    def execute_command(self, *args: Encodable, **options: Any) -> Any:
        raise NotImplementedError
