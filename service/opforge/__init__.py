"""Builds PyTorch operators for every GPU architecture, proves them right, and serves the wheels to pip."""
