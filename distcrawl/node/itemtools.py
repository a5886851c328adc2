"""Scrapy's tools for items of any class, imported on first use. They bring in Pydantic wherever it
is installed, and a crawl of plain records needs none of them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from itemadapter import ItemAdapter as ItemAdapter
    from itemadapter import is_item as is_item
    from scrapy.exporters import JsonLinesItemExporter as JsonLinesItemExporter
else:
    _MODULES = {
        "ItemAdapter": "itemadapter",
        "is_item": "itemadapter",
        "JsonLinesItemExporter": "scrapy.exporters",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_MODULES[name]), name)
        return value
