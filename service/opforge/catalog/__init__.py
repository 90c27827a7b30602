"""Recipes, targets and toolchains, and the choices made among them."""
