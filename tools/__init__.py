"""Programs for people who work on `triage`. They are not in the wheel."""
