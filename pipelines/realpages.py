"""The first pipeline."""

from typing import Any


class RealPagePipeline:
    def process_item(self, item: Any) -> Any:
        return item
