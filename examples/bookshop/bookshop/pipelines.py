from scrapy.exceptions import DropItem


class PricePipeline:
    def process_item(self, item):
        if item.price is None:
            raise DropItem("not for sale", log_level="DEBUG")
        return item
