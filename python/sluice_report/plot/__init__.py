"""`sluice-report plot`."""
