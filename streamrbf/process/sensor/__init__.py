"""The soft sensor."""
