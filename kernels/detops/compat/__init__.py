"""The call forms of legacy detection code, one module a family, each with that family's GPU conventions on every device."""
