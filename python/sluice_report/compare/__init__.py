"""`sluice-report compare`. It needs only the standard library."""
