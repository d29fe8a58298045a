from triage.cli.console import finish

__all__ = ["finish"]
