"""The figures of a bundle, as JSON, as a summary in the terminal, and as one page."""
