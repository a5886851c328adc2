# No other module uses its C types.
