"""What a node keeps on its disk, and how it is read back."""
