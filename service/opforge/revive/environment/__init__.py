"""The environment of a revival: what to put in it, at which versions, and making it. `supply` has the order."""
