"""The HTTP front end: routes, the package index and the pages."""
