"""The anomaly detector, and the monitor that is made of three."""
