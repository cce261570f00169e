"""The streamrbf command."""
