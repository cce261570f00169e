"""The HTML report of `streamrbf forecast`."""
