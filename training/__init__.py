"""What builds the forecaster's starting network. The library needs none of it."""
