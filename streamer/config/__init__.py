"""Settings: their declaration, loading and editing."""
