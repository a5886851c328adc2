"""What happens to an item after the spider."""
