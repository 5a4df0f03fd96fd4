"""Reading DATA in all its forms, and cutting it into parts."""
