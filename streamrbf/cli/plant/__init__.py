"""A plant's tags, from an export or live, on their way through a soft sensor or a monitor."""
