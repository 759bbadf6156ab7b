from typing import Any

from teamwatch.engine.logic import between, span
from teamwatch.engine.operator import Operator
from teamwatch.engine.selection import Selection
from teamwatch.engine.series import Series


class Function(Operator):
    is_whole = True

    @staticmethod
    def exact(series: Series, start: int, stop: int) -> int:
        return stop - start

    def bounds(self, *found: Selection) -> Any:
        return between(found[0].least, found[0].most, found[0].why)

    def may_widen(self, so_far: Any, with_new_key: Any, size: int) -> bool:
        return bool(span(with_new_key)[1] + size > span(so_far)[1])

    def phrase(self, value: Any, shown: str) -> str:
        return f"{shown} {'event' if value == 1 else 'events'} of {self.node.selectors[0].text}"
