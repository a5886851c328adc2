class CurrencyMiddleware:
    def process_request(self, request):
        request.headers.setdefault("X-Currency", "EUR")
