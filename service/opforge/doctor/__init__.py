"""Read-only diagnosis of a legacy repository. `diagnosis.diagnose` is the way in."""
