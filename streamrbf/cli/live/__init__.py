"""The parts of `streamrbf stream`."""
