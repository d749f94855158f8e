"""A conformance check for policy classes, for their authors' test suites."""

from welmax.testing.conformance import ConformanceError, check_policy_class

__all__ = ["ConformanceError", "check_policy_class"]
