"""From a page's tree to its main text. `reader` is the way in."""
