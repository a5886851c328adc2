"""What a page says of itself: its headline, author, date, language, description and address."""
