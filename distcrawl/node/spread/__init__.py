"""One site on all nodes: an owner that cannot keep up with a host lends its pages to other nodes.

The owner still makes every request, so politeness, robots.txt, cookies, redirects and retries stay
in one process. A helper gets a response, renders it, and runs the spider and the pipelines. What
depends on a site's other pages, such as traps and near-duplicates, it asks of the owner.
"""
