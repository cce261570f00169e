"""River's interface to the network."""
