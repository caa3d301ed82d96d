"""The issue tracker."""
