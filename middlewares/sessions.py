"""The cookie middleware, under the name by which it takes the place of Scrapy's for a guest."""

from middlewares.cookies import CookiesMiddleware


class SessionsMiddleware(CookiesMiddleware):
    pass
