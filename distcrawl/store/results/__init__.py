"""What a node keeps on its disk and at RESULTS_URL, and how it is read back."""
