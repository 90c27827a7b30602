"""The call forms of legacy detection code, one module a family, with its GPU conventions on every device."""
